"""The processes of the cluster that the variable ``TF_CONFIG`` describes."""

import itertools
import math
import pickle
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import tensorflow as tf

from seqloom.backend import Array
from seqloom.errors import ConfigError
from seqloom.training import Distribution, ProcessGroup
from seqloom_tf.collective import get_cluster

T = TypeVar("T")


class TensorFlowGroup(ProcessGroup):
    """Tensors and Python values alike travel in the cluster's sums."""

    def __init__(self, distribution: Distribution):
        if (cluster := get_cluster()) is None:
            raise ConfigError(
                "The config asks for distributed training, but the environment variable TF_CONFIG is not set. Give "
                'each process its own, such as {"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
                '"task": {"type": "worker", "index": 0}}.'
            )
        cluster.timeout_sec = distribution.timeout_sec
        self.cluster, self.rank, self.size, self.distribution = cluster, cluster.rank, cluster.size, distribution

    def sum_each(self, arrays: Sequence[Array]) -> list[Array]:
        """The sums of float arrays with known shapes, in one exchange."""
        dtype = tf.float64 if any(x.dtype == tf.float64 for x in arrays) else tf.float32
        total = self.cluster.sum(tf.concat([tf.reshape(tf.cast(x, dtype), [-1]) for x in arrays], 0))
        parts = tf.split(total, [x.shape.num_elements() for x in arrays])
        return [tf.cast(tf.reshape(part, x.shape), x.dtype) for part, x in zip(parts, arrays, strict=True)]

    def broadcast(self, variable: Array) -> None:
        """Give a variable the values that it has on rank 0."""
        values = tf.cast(variable, tf.float64 if variable.dtype.is_floating else tf.int64)
        own = -tf.zeros_like(values) if self.rank else values  # Adding -0 keeps even the sign of a zero.
        variable.assign(tf.cast(self.cluster.sum(own), variable.dtype))

    def gather(self, value: T) -> list[T]:
        # Unlike the strategy's own gather, sums have a time limit. Each rank adds its words where the others add 0.
        message = pickle.dumps(value)
        own = np.frombuffer(message.ljust(8 * math.ceil(len(message) / 8)), "int64")
        sizes = self.cluster.sum(tf.constant(len(own) * (np.arange(self.size) == self.rank), tf.int64)).numpy()
        bounds = [0, *np.cumsum(sizes)]
        in_place = np.pad(own, (bounds[self.rank], bounds[-1] - bounds[self.rank + 1]))
        words = self.cluster.sum(tf.constant(in_place)).numpy()
        return [pickle.loads(words[start:stop].tobytes()) for start, stop in itertools.pairwise(bounds)]

    def close(self) -> None:
        self.gather(None)
