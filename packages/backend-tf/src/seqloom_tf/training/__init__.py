"""Training on TensorFlow: the trainer, its optimizers, tracing, and running in several processes."""

from seqloom_tf.training.trainer import TensorFlowTrainer

__all__ = ["TensorFlowTrainer"]
