"""Help with a GPU that is full or that hangs."""

import faulthandler
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

__all__ = ["garbage_collect", "timeout"]


def garbage_collect() -> None:
    """Free unreachable tensors, and give the GPU memory that torch has cached back to the driver."""
    gc.collect()
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.empty_cache()


@contextmanager
def timeout(info: str, *, seconds: float = 30) -> Iterator[None]:
    """If the block takes longer than ``seconds``, say so, and show where each thread is."""

    def report() -> None:
        print(f"Timeout: {info} has taken more than {seconds} seconds.", file=sys.stderr, flush=True)
        faulthandler.dump_traceback(sys.__stderr__ or sys.stderr)

    timer = threading.Timer(seconds, report)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
