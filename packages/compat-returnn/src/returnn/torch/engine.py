"""RETURNN's engine class, as an adapter of seqloom's."""

from typing import Any

import torch

import seqloom_engine.engine as native
from returnn._engine_config import EngineConfig
from returnn.config import Config
from returnn.forward_iface import ForwardCallbackIface
from seqloom.errors import BackendError
from seqloom_datasets import Dataset
from seqloom_engine.rates.history import History
from seqloom_torch.training import TorchTrainer

__all__ = ["Engine", "ForwardCallbackIface"]


class Engine(native.Engine):
    """Call ``init_train_from_config`` and ``train``, or ``init_network_from_config`` and ``forward_with_callback``."""

    def __init__(self, config: Config):
        self.config = config
        super().__init__(EngineConfig(config))

    def init_train_from_config(
        self, config: Config | None = None, train_data: Any = None, dev_data: Any = None, eval_data: Any = None
    ) -> None:
        self._use(config)
        self.init_training(train=train_data, dev=dev_data, eval=eval_data)

    def init_network_from_config(self, config: Config | None = None) -> None:
        self._use(config)
        self.init_model()

    def forward_with_callback(
        self,
        *,
        dataset: Dataset,
        callback: ForwardCallbackIface,
        dataset_init_epoch: bool = True,
        allow_skipping_seqs: bool = False,
    ) -> None:
        """Without ``dataset_init_epoch``, the dataset keeps the epoch and the order that the caller has given it."""
        self._forward(dataset, callback, may_skip=allow_skipping_seqs, keeps_order=not dataset_init_epoch)

    def eval_model(self, *, skip_already_evaluated: bool = False) -> None:
        """Evaluate the model as it is, and add the scores to ``learning_rate_control``."""
        for name in self._evaluation_sets():
            if not (skip_already_evaluated and self._history.is_evaluated(self.epoch, name)):
                scores = self.evaluate(name)
                self._history.entry(self.epoch).scores.update(scores)

    def finalize(self, error_occurred: bool = False) -> None:
        if not error_occurred:
            self.close()

    def get_pt_model(self) -> torch.nn.Module:
        return self._torch_trainer().module

    def get_pt_optimizer(self) -> torch.optim.Optimizer | None:
        updater = self._torch_trainer().updater
        return updater.optimizer if updater else None

    @property
    def epoch(self) -> int:
        return self._position.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._position.epoch = epoch

    @property
    def global_train_step(self) -> int:
        return self._position.step

    @global_train_step.setter
    def global_train_step(self, step: int) -> None:
        self._position.step = step

    @property
    def learning_rate(self) -> float:
        """The rate of the epoch, before ``dynamic_learning_rate``."""
        return self._history.get_learning_rate_for_epoch(self.epoch)

    @property
    def learning_rate_control(self) -> History:
        return self._history

    def _use(self, config: Config | None) -> None:
        if config is not None and config is not self.config:
            self.config, self._config = config, EngineConfig(config)

    def _torch_trainer(self) -> TorchTrainer:
        if not isinstance(self.trainer, TorchTrainer):
            raise BackendError(f"The config's backend is {self.trainer.backend.name!r}, so there is no torch model.")
        return self.trainer
