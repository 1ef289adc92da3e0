"""Training on torch: the trainer, its optimizers, RETURNN's ``.pt`` files, and running in several processes."""

from seqloom_torch.training.trainer import TorchTrainer

__all__ = ["TorchTrainer"]
