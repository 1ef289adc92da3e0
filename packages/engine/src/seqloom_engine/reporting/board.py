"""The boards that show a training's curves: TensorBoard, and Weights & Biases."""

import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from seqloom.libraries import require


class Board(Protocol):
    def write(self, step: int, scalars: Mapping[str, float], *, flush: bool = False) -> None: ...

    def close(self) -> None: ...


class WandbBoard:
    """One run of Weights & Biases."""

    def __init__(self, keywords: Mapping[str, Any]):
        self._run = require("wandb_opts", "wandb").init(**{"resume": "allow", **keywords})

    def write(self, step: int, scalars: Mapping[str, float], *, flush: bool = False) -> None:
        # To flush would close the step, and wandb would drop the evaluation scores that follow at the same one.
        self._run.log(dict(scalars), step=step)

    def close(self) -> None:
        self._run.finish()


class TensorBoard:
    """Writes one event file. TensorBoard's own writer would import TensorFlow, if that is installed."""

    def __init__(self, folder: Path, first_step: int):
        require("use_tensorboard", "tensorboard")
        from tensorboard.compat.proto import event_pb2, summary_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event, self._summary = event_pb2.Event, summary_pb2.Summary
        folder.mkdir(parents=True, exist_ok=True)
        name = f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}.{os.getpid()}"
        self._records = RecordWriter((folder / name).open("ab"))
        self._add(file_version="brain.Event:2")
        # This hides the points that a killed run wrote after its last snapshot.
        self._add(step=first_step + 1, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def write(self, step: int, scalars: Mapping[str, float], *, flush: bool = False) -> None:
        values = [self._summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        with suppress(OSError):  # A full disk is reported when it matters, at the next checkpoint.
            self._add(step=step, summary=self._summary(value=values))
            if flush:
                self._records.flush()

    def close(self) -> None:
        with suppress(OSError):
            self._records.close()

    def _add(self, **content: Any) -> None:
        self._records.write(self._event(wall_time=time.time(), **content).SerializeToString())
