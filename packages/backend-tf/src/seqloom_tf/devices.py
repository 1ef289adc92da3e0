"""seqloom's names of devices, such as "cuda:0", and TensorFlow's."""

import functools
import re
from contextlib import AbstractContextManager, nullcontext

import tensorflow as tf

from seqloom.training import refusals


@functools.cache
def gpu_count() -> int:
    """How many GPUs TensorFlow may use. Asking does not start its runtime."""
    return len(tf.config.get_visible_devices("GPU"))


@functools.cache
def tensorflow_name(device: str) -> str:
    """TensorFlow's name for a device that this process has."""
    if device == "cpu":
        return "CPU:0"
    if not (match := re.fullmatch(r"(?:gpu|cuda)(?::(\d+))?", device)):
        raise refusals.unknown_device(device)
    if (index := int(match[1] or 0)) >= gpu_count():
        raise refusals.missing_gpu(device, "TensorFlow", gpu_count())
    return f"GPU:{index}"


@functools.cache
def seqloom_name(device: str) -> str:
    """The name for a tensor's ``device``. That is empty in a graph, whose ops go to the first GPU if there is one."""
    spec = tf.DeviceSpec.from_string(device or ("GPU:0" if gpu_count() else "CPU:0"))
    return f"cuda:{spec.device_index or 0}" if spec.device_type == "GPU" else "cpu"


def placed_on(device: str | None) -> AbstractContextManager[object]:
    """A context in which new arrays are made on that device. In a graph, that is left to TensorFlow's placer."""
    name = device and tensorflow_name(device)
    return tf.device(name) if name and gpu_count() and tf.executing_eagerly() else nullcontext()
