"""Copies between the host and a GPU that keep neither waiting."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


class Uploader:
    """Puts arrays on a device. If it ``overlaps``, they have a stream of their own, beside the last step's work."""

    def __init__(self, device: torch.device, *, overlaps: bool) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device) if overlaps and device.type == "cuda" else None

    def __call__(self, array: torch.Tensor) -> torch.Tensor:
        if self._device.type != "cuda":
            return array.to(self._device)
        array = array.pin_memory()  # A copy from ordinary memory would wait for the previous step.
        with torch.cuda.stream(self._stream):
            array = array.to(self._device, non_blocking=True)
        if self._stream is not None:
            computing = torch.cuda.current_stream(self._device)
            computing.wait_stream(self._stream)
            array.record_stream(computing)  # Otherwise the next copy could get its memory while the step reads it.
        return array


def start_reading(scalars: Sequence[Any]) -> Callable[[], list[float]]:
    """A function that gives the scalars as floats. It waits for them alone, not for work that is queued after this."""
    scalars = [x.detach() if torch.is_tensor(x) else x for x in scalars]
    if not any(torch.is_tensor(x) and x.is_cuda for x in scalars):
        return lambda: [float(x) for x in scalars]
    copies = [x.to("cpu", non_blocking=True) if torch.is_tensor(x) else x for x in scalars]
    copied = torch.cuda.current_stream().record_event()

    def read() -> list[float]:
        copied.synchronize()
        return [float(x) for x in copies]

    return read
