"""The processes of the cluster that the variable ``TF_CONFIG`` describes."""

import functools
import itertools
import math
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from seqloom.backend import Array
from seqloom.errors import BackendError, ConfigError
from seqloom.training import Distribution, ProcessGroup

T = TypeVar("T")


@functools.cache
def cluster_strategy() -> Any:
    """The multi-worker strategy, or None outside a cluster. The first call waits for the other processes."""
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    try:
        if not resolver.cluster_spec():
            return None
        return tf.distribute.MultiWorkerMirroredStrategy(resolver)
    except ValueError as error:
        raise ConfigError(f"The environment variable TF_CONFIG does not describe a cluster: {error}") from error
    except RuntimeError as error:
        raise BackendError(
            "TensorFlow joins a cluster only before its first tensor is made. "
            f"Call seqloom_tf.training.group.cluster_strategy() earlier in this program. ({error})"
        ) from error


class TensorFlowGroup(ProcessGroup):
    """Each process keeps ordinary variables on one device. The strategy only carries the sums between them."""

    def __init__(self, distribution: Distribution):
        self._strategy = cluster_strategy()
        if self._strategy is None:
            raise ConfigError(
                "The config asks for distributed training, but the environment variable TF_CONFIG is not set. Give "
                'each process its own, such as {"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
                '"task": {"type": "worker", "index": 0}}.'
            )
        resolver = self._strategy.cluster_resolver
        jobs = resolver.cluster_spec().as_dict()
        tasks = [(job, index) for job in ("chief", "worker") for index in range(len(jobs.get(job, ())))]
        if self._strategy.num_replicas_in_sync != len(tasks):
            raise ConfigError("Each process of a cluster needs one GPU, or none. Choose it with CUDA_VISIBLE_DEVICES.")
        self.rank, self.size = tasks.index((resolver.task_type, resolver.task_id)), len(tasks)
        self.distribution = distribution
        self._options = tf.distribute.experimental.CommunicationOptions(timeout_seconds=distribution.timeout_sec)

    def sum(self, x: Array) -> Array:
        """The sum of ``x`` over the ranks. It can be traced."""
        with self.noticing_losses():
            total = self._strategy.extended.reduce_to("SUM", x, x, self._options)
        return tf.ensure_shape(self._strategy.experimental_local_results(total)[0], x.shape)

    def sum_each(self, arrays: Sequence[Array]) -> list[Array]:
        """The sums of float arrays with known shapes, in one exchange."""
        dtype = tf.float64 if any(x.dtype == tf.float64 for x in arrays) else tf.float32
        total = self.sum(tf.concat([tf.reshape(tf.cast(x, dtype), [-1]) for x in arrays], 0))
        parts = tf.split(total, [x.shape.num_elements() for x in arrays])
        return [tf.cast(tf.reshape(part, x.shape), x.dtype) for part, x in zip(parts, arrays, strict=True)]

    def broadcast(self, variable: Array) -> None:
        """Give a variable the values that it has on rank 0."""
        values = tf.cast(variable, tf.float64)
        variable.assign(tf.cast(self.sum(-tf.zeros_like(values) if self.rank else values), variable.dtype))

    def gather(self, value: T) -> list[T]:
        # Unlike the strategy's own gather, sums have a time limit. Each rank adds its words where the others add 0.
        message = pickle.dumps(value)
        own = np.frombuffer(message.ljust(8 * math.ceil(len(message) / 8)), "int64")
        sizes = self.sum(tf.constant(len(own) * (np.arange(self.size) == self.rank), tf.int64)).numpy()
        bounds = [0, *np.cumsum(sizes)]
        words = self.sum(tf.constant(np.pad(own, (bounds[self.rank], bounds[-1] - bounds[self.rank + 1])))).numpy()
        return [pickle.loads(words[start:stop].tobytes()) for start, stop in itertools.pairwise(bounds)]

    def close(self) -> None:
        self.gather(None)

    @contextmanager
    def noticing_losses(self) -> Iterator[None]:
        """Explain the errors with which an exchange ends when a rank is gone."""
        errors = tf.errors
        try:
            yield
        except (errors.UnavailableError, errors.DeadlineExceededError, errors.AbortedError) as error:
            reason = error.message.partition("\n")[0]
            raise BackendError(f"Rank {self.rank} has lost another rank, whose output says why. ({reason})") from error


def sum_over_ranks(x: Array) -> Array:
    """The sum of ``x`` over all ranks, whose gradient is summed too. Outside a cluster it is ``x``."""
    if cluster_strategy() is None:
        return x
    group = TensorFlowGroup(Distribution())
    return tf.custom_gradient(lambda y: (group.sum(y), group.sum))(tf.convert_to_tensor(x))
