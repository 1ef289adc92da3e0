"""Sums over the processes of the cluster that the variable ``TF_CONFIG`` describes."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from seqloom.backend import Array
from seqloom.errors import BackendError, ConfigError
from seqloom.training import Distribution, refusals


class Cluster:
    """Each process keeps ordinary variables on one device. The strategy only carries the sums between them."""

    def __init__(self, strategy: Any):
        self._strategy, resolver = strategy, strategy.cluster_resolver
        jobs = resolver.cluster_spec().as_dict()
        tasks = [(job, index) for job in ("chief", "worker") for index in range(len(jobs.get(job, ())))]
        if strategy.num_replicas_in_sync != len(tasks):
            raise ConfigError("Each process of a cluster needs one GPU, or none. Choose it with CUDA_VISIBLE_DEVICES.")
        self.rank, self.size = tasks.index((resolver.task_type, resolver.task_id)), len(tasks)
        self.timeout_sec = Distribution().timeout_sec
        self.is_idle = tf.Variable(False, trainable=False, name="is_idle")
        """It is a variable, so that one graph serves both cases."""

    def sum(self, x: Array) -> Array:
        """The sum of ``x`` over the ranks. It can be traced."""
        options = tf.distribute.experimental.CommunicationOptions(timeout_seconds=self.timeout_sec)
        with self.explaining_errors():
            total = self._strategy.extended.reduce_to("SUM", x, x, options)
        return tf.ensure_shape(self._strategy.experimental_local_results(total)[0], x.shape)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Name the cause of the errors with which an exchange ends when a rank is gone."""
        errors = tf.errors
        try:
            yield
        except (errors.UnavailableError, errors.DeadlineExceededError, errors.AbortedError) as error:
            raise refusals.lost_rank(self.rank, error.message.partition("\n")[0]) from error


@functools.cache
def get_cluster() -> Cluster | None:
    """The cluster of this process, if it has one. The first call waits for the other processes."""
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    try:
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver) if resolver.cluster_spec() else None
    except ValueError as error:
        raise ConfigError(f"The environment variable TF_CONFIG does not describe a cluster: {error}") from error
    except RuntimeError as error:
        raise BackendError(
            "TensorFlow joins a cluster only before its first tensor is made. "
            f"Call seqloom_tf.join_cluster() earlier in this program. ({error})"
        ) from error
    return None if strategy is None else Cluster(strategy)


@contextmanager
def idling() -> Iterator[None]:
    """Inside the block, this rank adds zeros to each ``sum_over_ranks``."""
    cluster = get_cluster()
    assert cluster is not None, "a single process never idles"
    cluster.is_idle.assign(True)
    try:
        yield
    finally:
        cluster.is_idle.assign(False)


def sum_over_ranks(x: Array) -> Array:
    """The sum of ``x`` over all ranks, whose gradient is summed too. Outside a cluster it is ``x``."""
    if (cluster := get_cluster()) is None:
        return x
    own = tf.where(cluster.is_idle, tf.zeros_like(x), x)
    return tf.custom_gradient(lambda y: (cluster.sum(y), cluster.sum))(own)
