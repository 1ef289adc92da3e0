"""Running generators in worker processes.

Workers are forked. So they share the parent's indices and mapped files, start in milliseconds, and can run functions
that cannot be pickled. Where there is no ``fork``, the work is done in the calling process.
"""

import contextlib
import gc
import mmap
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable
from multiprocessing import connection
from typing import Any, NoReturn, TypeVar

import numpy as np

from seqloom.errors import SeqloomError

T = TypeVar("T")

_NOTE_BYTES = 1024
_note: mmap.mmap | None = None
"""In a worker: memory that the parent can still read when the worker is dead."""


class WorkerError(SeqloomError, RuntimeError):
    """A worker process died, or raised an exception that cannot be sent to its parent."""


class _WorkerTraceback(Exception):
    """Shows where in a worker the exception that it causes was raised."""


def note_sequence(tag: str, relation: str = "at") -> None:
    """Record what this process is reading, for the message in case it is a worker and dies."""
    if _note is not None:
        text = f" {relation} sequence {tag!r}".encode()[: _NOTE_BYTES - 1] + b"\0"
        _note[: len(text)] = text


def in_workers(
    produce: Callable[[int, int], Iterable[T]], num_workers: int, prefetch: int = 4, *, epoch: int | None = None
) -> Generator[T, None, None]:
    """Run ``produce(index, count)`` in each of ``num_workers`` processes, and yield one item of each in turn.

    Each works up to ``prefetch`` items ahead. A failure of any is raised at the next request, without waiting for its
    turn. With no workers, this is ``produce(0, 1)``.
    """

    def seeded(index: int, count: int) -> Iterable[T]:
        # Or users' code would draw the same in every worker and epoch, as the parent's generator does not advance.
        np.random.seed([np.random.randint(2**31), epoch or 0, index])
        return produce(index, count)

    if num_workers < 1 or not hasattr(os, "fork"):
        yield from produce(0, 1)
        return
    with contextlib.ExitStack() as stack:
        turns: deque[_Worker] = deque()
        for index in range(num_workers):
            turns.append(_Worker(seeded, index, num_workers, prefetch))
            stack.callback(turns[-1].stop)
        while turns:
            ready = connection.wait([turns[0].items, *(worker.status for worker in turns if not worker.succeeded)])
            for worker in turns:
                if worker.status in ready:
                    worker.read_status()
            if turns[0].items in ready:
                worker = turns.popleft()
                if message := worker.receive():
                    turns.append(worker)
                    yield message.pop()


class _Worker:
    """The parent's handle on one process. ``items`` carries its results, and ``status`` how it ended."""

    def __init__(self, produce: Callable[[int, int], Iterable[Any]], index: int, count: int, prefetch: int):
        self.parent = os.getpid()
        self.note = mmap.mmap(-1, _NOTE_BYTES)
        self.succeeded = False
        self.exit_code: int | None = None
        self.items, items = connection.Pipe()
        self.status, status = connection.Pipe(duplex=False)
        _flush_output()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._become_worker()
                _work(lambda: produce(index, count), prefetch, items, status)
            finally:
                os._exit(0)
        items.close()
        status.close()

    def receive(self) -> list[Any]:
        """The next item in a list, or an empty list at the end."""
        try:
            return _receive(self.items)
        except (EOFError, OSError):
            if not self.succeeded:
                self.read_status()
            raise self._death() from None

    def read_status(self) -> None:
        """Wait for the worker's verdict, and raise it if it is a failure."""
        while not self.status.poll(0.1):
            # Its own workers hold the pipe open for a moment after its death.
            if self._reap(os.WNOHANG) and not self.status.poll():
                raise self._death()
        try:
            failure = self.status.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if failure is not None:
            error, trace = failure
            raise error from _WorkerTraceback(f"in worker process {self.pid}\n\n{trace}")
        self.succeeded = True

    def stop(self) -> None:
        """End the process, and free what belongs to it."""
        if os.getpid() == self.parent and self.exit_code is None:
            os.kill(self.pid, signal.SIGKILL)
            self._reap()
        self.items.close()
        self.status.close()

    def _reap(self, options: int = 0) -> bool:
        if self.exit_code is None:
            pid, status = os.waitpid(self.pid, options)
            if pid:
                self.exit_code = os.waitstatus_to_exitcode(status)
        return self.exit_code is not None

    def _death(self) -> WorkerError:
        self._reap()
        code = self.exit_code or 0
        cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        place = self.note[: self.note.find(b"\0")].decode(errors="replace")
        hint = " The system may have run out of memory." if code == -signal.SIGKILL else ""
        return WorkerError(f"The data worker with process id {self.pid} {cause}{place}.{hint}")

    def _become_worker(self) -> None:
        global _note
        _note = self.note
        # A collection would write to every inherited object, and so copy the parent's memory page by page.
        gc.freeze()
        # These often go to the whole process group, and the parent may want to finish its batch first.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, signal.SIG_IGN)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # Its thread pool does not survive a fork, and using it would hang.
        threading.Thread(target=self._follow_parent, daemon=True).start()

    def _follow_parent(self) -> NoReturn:
        while os.getppid() == self.parent:
            time.sleep(0.1)
        os._exit(1)


def _work(produce: Callable[[], Iterable[Any]], prefetch: int, items: Any, status: Any) -> None:
    """Send the items, and then the verdict. A thread does the sending, so that producing goes on meanwhile."""
    outbox: queue.Queue[list[Any]] = queue.Queue(prefetch)

    def send_all() -> None:
        while parts := outbox.get():
            _send(items, parts)

    sender = threading.Thread(target=send_all, daemon=True)
    sender.start()
    try:
        for item in produce():
            outbox.put(_encode([item]))
        outbox.put(_encode([]))
        outbox.put([])
        _flush_output()
        status.send(None)
        sender.join()
    except BaseException as error:
        _flush_output()
        status.send((_portable(error), traceback.format_exc()))


def _encode(message: list[Any]) -> list[Any]:
    """A pickle, followed by the large arrays' memory, which is thus neither copied here nor after it arrives."""
    buffers: list[memoryview] = []

    def keep_inside(buffer: pickle.PickleBuffer) -> bool:
        small = buffer.raw().nbytes < 2**16
        if not small:
            buffers.append(buffer.raw())
        return small

    return [pickle.dumps(message, protocol=5, buffer_callback=keep_inside), *buffers]


def _send(channel: Any, parts: list[Any]) -> None:
    channel.send([len(part) for part in parts])
    for part in parts:
        rest = memoryview(part)
        while rest:
            rest = rest[os.write(channel.fileno(), rest) :]


def _receive(channel: Any) -> list[Any]:
    head, *buffers = parts = [bytearray(size) for size in channel.recv()]
    for part in parts:
        rest = memoryview(part)
        while rest:
            if not (count := os.readv(channel.fileno(), [rest])):
                raise EOFError
            rest = rest[count:]
    message: list[Any] = pickle.loads(head, buffers=buffers)
    return message


def _portable(error: BaseException) -> BaseException:
    """The exception itself, if it survives pickling."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return WorkerError("A data worker raised " + "".join(traceback.format_exception_only(error)).strip())
    return error


def _flush_output() -> None:
    """Before a fork, so that nothing is printed twice, and before ``os._exit``, so that nothing is lost."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
