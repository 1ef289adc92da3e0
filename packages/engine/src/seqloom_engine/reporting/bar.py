"""The progress bar on a terminal."""

from typing import Self


class Bar:
    """One line that disappears at the end. It is redrawn on request, since threads and forked workers do not mix."""

    def __init__(self, title: str):
        from rich.progress import BarColumn, Progress, TextColumn
        from rich.table import Column

        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=16),
            # Only this column gives way to a narrow terminal.
            TextColumn("{task.fields[status]}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            expand=True,
            auto_refresh=False,
            transient=True,
        )
        self._task = self._progress.add_task(title, total=None, status="")

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._progress.stop()

    def show(self, done: float | None, status: str) -> None:
        total = None if done is None else 1
        self._progress.update(self._task, total=total, completed=done, status=status, refresh=True)
