"""The TensorFlow backend of seqloom."""

__all__ = ["join_cluster"]


def join_cluster() -> None:
    """Wait for the other processes of the cluster that the environment variable ``TF_CONFIG`` describes, if any.

    TensorFlow can do that only before its first tensor is made. The engine calls this before it runs a config file; a
    program that builds an ``Engine`` from a dict has to do so itself.
    """
    from seqloom_tf.collective import get_cluster  # Every seqloom process imports this package for its plugin.

    get_cluster()
