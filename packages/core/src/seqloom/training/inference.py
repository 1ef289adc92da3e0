"""The trainer of a backend that has none: it evaluates and forwards."""

from typing import Any, NoReturn

from seqloom.errors import BackendError
from seqloom.training.trainer import Trainer


class InferenceTrainer(Trainer):
    """Does what needs no gradient, and refuses the rest."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise BackendError(
            f"The backend {self.backend.name!r} can evaluate and forward, but not train. "
            "Set backend to another one; `seqloom backends` lists them."
        )

    start_training = set_learning_rate = train_step = update = end_epoch = _refuse
    save_optimizer = load_optimizer = get_local_state = set_local_state = _refuse
