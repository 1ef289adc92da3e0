"""The trainer contract on torch."""

import gc
import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import NDArray

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom.training import (
    Checkpoint,
    Distribution,
    Feed,
    Outputs,
    ProcessGroup,
    Progress,
    Scores,
    Step,
    StepInfo,
    Trainer,
    UpdateRule,
    Weight,
    objective,
    refusals,
)
from seqloom.training.padding_check import PaddingCheck
from seqloom.training.statistics import Statistic, keeping, untrained
from seqloom_torch import collective
from seqloom_torch.bridge import ModuleAsTorch, to_torch_module
from seqloom_torch.export import OnnxExporter
from seqloom_torch.training import files
from seqloom_torch.training.group import TorchGroup
from seqloom_torch.training.profiling import profiling
from seqloom_torch.training.replicas import Replicas, replicate
from seqloom_torch.training.shards import is_sharded, sharded_like, whole
from seqloom_torch.training.transfers import Uploader, start_reading
from seqloom_torch.training.updater import Updater

if TYPE_CHECKING:
    from seqloom_torch.training.compiling.steps import CompiledSteps


class TorchTrainer(Trainer):
    """Trains seqloom modules and plain ``torch.nn`` modules, and writes RETURNN's ``.pt`` files."""

    abilities = frozenset(
        {
            "compile",
            "overlap_transfers",
            "default_float_dtype",
            "mixed_precision",
            "grad_scaler",
            "gradient_noise",
            "gradient_clip",
            "gradient_clip_norm",
            "gradient_clip_global_norm",
            "gradient_clip_raw_norm",
            "gradient_nan_inf_filter",
            "log_grad_norm",
            "skip_nonfinite",
        }
    )
    suffix = ".pt"

    module: torch.nn.Module
    """The model under torch's interface."""
    updater: Updater | None = None
    compiled: "CompiledSteps | None" = None

    def choose_device(self, requested: str | None) -> str:
        try:
            device = torch.device(requested or ("cuda" if torch.cuda.is_available() else "cpu"))
        except RuntimeError as error:
            raise refusals.unknown_device(requested) from error
        if device.type == "cuda":
            own = int(os.environ.get("LOCAL_RANK", 0)) if self.group.distribution else 0
            device = torch.device("cuda", own if device.index is None else device.index)
            if device.index >= (count := torch.cuda.device_count()):
                raise refusals.missing_gpu(str(device), "torch", count)
            torch.cuda.set_device(device)
        self._device, self._upload = device, Uploader(device, overlaps=self.options.overlap_transfers)
        return str(device)

    @classmethod
    def join_group(cls, distribution: Distribution) -> ProcessGroup:
        return TorchGroup(distribution)

    # The model

    def build(self, get_model: Callable[[], Any], seed: int) -> None:
        # It is built on the CPU, so that its initial values do not depend on the device.
        torch.manual_seed(seed)
        with sl.set_default_device_ctx("cpu"), sl.set_default_float_dtype_ctx(self._float_dtype):
            self.model = get_model()
        if not isinstance(self.model, sl.Module | torch.nn.Module):
            raise ConfigError(f"get_model must return a seqloom or torch.nn Module, not a {type(self.model).__name__}.")
        self.module = to_torch_module(self.model) if isinstance(self.model, sl.Module) else self.model
        dtype = self.options.default_float_dtype
        self.module.to(device=self._device, dtype=getattr(torch, dtype) if dtype else None)
        self._replicas = Replicas(self.module, self.group)
        self.compiled = self._compiled_steps()
        self._check_padding = PaddingCheck(self, self._statistics, fills_batch=False)

    def _compiled_steps(self) -> "CompiledSteps | None":
        if self.options.compile is None or not self.options.trace:
            return None
        if self.group.distribution and self.group.distribution.reduce_type == "shard":
            raise ConfigError('compile does not work with the reduce_type "shard". Remove one of the two.')
        from seqloom_torch.training.compiling.steps import CompiledSteps  # That imports torch's compiler, slowly.

        return CompiledSteps(self, self.options.compile)

    @property
    def _float_dtype(self) -> str:
        return self.options.default_float_dtype or sl.get_default_float_dtype()

    def named_modules(self) -> dict[str, Any]:
        return {path: _unwrapped(module) for path, module in self.module.named_modules()}

    def weights(self) -> dict[str, Weight]:
        owners = {path: _unwrapped(module) for path, module in self.module.named_modules(remove_duplicate=False)}
        holders = dict(self.model.named_parameters(unique=False)) if isinstance(self.model, sl.Module) else {}
        first_names: dict[int, str] = {}
        return {
            name: Weight(
                name=name,
                first_name=first_names.setdefault(id(value), name),
                value=holders.get(name, value),
                owner=owners.get(name.rpartition(".")[0]),
                shape=tuple(getattr(value, "shape", ())),
                trainable=getattr(value, "requires_grad", False),
            )
            for name, value in self.module.state_dict(keep_vars=True).items()
        }

    def get_weights(self) -> dict[str, NDArray[Any]]:
        return {name: files.to_numpy(x) if torch.is_tensor(x) else x for name, x in self._host_state().items()}

    def set_weights(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        current = self.module.state_dict()
        state = {name: sharded_like(current[name], files.from_numpy(array)) for name, array in arrays.items()}
        self.module.load_state_dict(state, strict=False)

    def freeze(self, names: Iterable[str]) -> None:
        self.frozen.update(names)
        for name, weight in self.weights().items():
            if name in self.frozen and isinstance(weight.value, sl.Parameter):
                weight.value.trainable = False
            elif name in self.frozen and weight.trainable:
                weight.value.requires_grad_(False)

    def _host_state(self) -> dict[str, Any]:
        """The state dict on the CPU. A shared parameter is copied once, and so is stored once."""
        copies: dict[int, Any] = {}
        state = self.module.state_dict(keep_vars=True)
        for value in state.values():
            if torch.is_tensor(value) and id(value) not in copies:
                copies[id(value)] = whole(value.detach()).cpu()
        return OrderedDict((name, copies.get(id(value), value)) for name, value in state.items())

    def _statistics(self) -> list[Statistic]:
        buffers = [Statistic(x, _unwrapped(part)) for part in self.module.modules() for x in part.buffers(False)]
        others = untrained(self.weights().values())  # Among them is any extra state of a torch module.
        return [x for x in others if torch.is_tensor(x.array) and not is_sharded(x.array)] + buffers

    # Steps

    def start_pass(self, *, training: bool) -> None:
        self.module.train(training)
        if self.compiled:
            self.compiled.start_pass()

    def seed_step(self, seed: int) -> None:
        # torch.manual_seed would format a stack trace for each kind of device that is not in use.
        torch.default_generator.manual_seed(seed)
        if self._device.type not in ("cpu", "meta"):
            torch.get_device_module(self._device).manual_seed(seed)

    def put_input(self, array: NDArray[Any]) -> Any:
        tensor = self._upload(files.from_numpy(array))
        dtype = self.options.default_float_dtype
        return tensor.to(getattr(torch, dtype)) if dtype and tensor.is_floating_point() else tensor

    @contextmanager
    def in_precision(self) -> Iterator[None]:
        """The context of a step function."""
        with ExitStack() as stack:
            stack.enter_context(sl.set_default_float_dtype_ctx(self._float_dtype))
            if self.options.mixed_precision:
                stack.enter_context(torch.autocast(self._device.type, getattr(torch, self.options.mixed_precision)))
            yield

    @contextmanager
    def _idling_if_filler(self, feed: Feed) -> Iterator[None]:
        """A filler adds nothing to sums over the processes, or to this rank's running statistics."""
        with ExitStack() as stack:
            if feed.filler:
                stack.enter_context(collective.idling())
                stack.enter_context(keeping(self.backend, [x for x in self._statistics() if x.is_local]))
            yield

    def run_eagerly(self, step: Step, feed: Feed, info: StepInfo) -> sl.RunCtx:
        with self.in_precision():
            return super().run_eagerly(step, feed, info)

    @torch.no_grad()
    def eval_step(self, step: Step, feed: Feed, info: StepInfo) -> Scores:
        with self._idling_if_filler(feed):
            if self.compiled and (scores := self.compiled.evaluate(step, feed, info)):
                return scores
            scores = Scores.capture(self._replicas.infer(lambda: self.run_eagerly(step, feed, info)))
        return scores.with_arrays(start_reading(scores.arrays)())

    @torch.no_grad()
    def forward_step(self, step: Step, feed: Feed, info: StepInfo) -> Outputs:
        forward = super().forward_step
        return self._replicas.infer(lambda: forward(step, feed, info))

    def exporter(self) -> OnnxExporter:
        return OnnxExporter(self.module)

    def is_out_of_memory(self, error: Exception) -> bool:
        on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
        return on_cpu or isinstance(error, torch.OutOfMemoryError)

    def peak_device_memory(self) -> int | None:
        return torch.cuda.max_memory_allocated(self._device) if self._device.type == "cuda" else None

    def free_cached_memory(self) -> None:
        gc.collect()  # Tensors in reference cycles would keep their blocks.
        if self._device.type == "cuda":
            torch.cuda.empty_cache()

    def profiling(self, settings: Mapping[str, Any]) -> AbstractContextManager[Callable[[], bool]]:
        rank = f".rank{self.group.rank}" if self.group.size > 1 else ""
        return profiling(settings, f"torch_profile{rank}.json")

    # Training

    def start_training(self, rule: UpdateRule) -> None:
        self.refuse_unsupported(rule)
        self._replicas = replicate(self.module, self.group, self._device)
        self.updater = Updater(rule, self._replicas, self.weights(), self._device, self.options.grad_scaler)

    @property
    def _updater(self) -> Updater:
        assert self.updater is not None, "start_training comes first"
        return self.updater

    def set_learning_rate(self, rate: float) -> None:
        self._updater.set_learning_rate(rate)

    def train_step(
        self, step: Step, feed: Feed, info: StepInfo, *, counts: Mapping[str, float] | None, update_follows: bool
    ) -> Scores:
        replicas, captured = self._replicas, []

        def compute() -> torch.Tensor:  # DDP and FSDP look for tensors in what it returns, so the scores go aside.
            scores, loss = self._scores_and_objective(step, feed, info, counts)
            captured.append(scores)
            return loss

        if self.compiled and self.compiled.rounds_sizes:
            self._check_padding(step, feed, info)
        if update_follows:
            self._updater.begin_last_batch()
        with self._idling_if_filler(feed), replicas.differentiating(update_follows=update_follows):
            loss = replicas.compute_objective(compute)
            scores = captured.pop()
            read_scores = start_reading(scores.arrays)
            if replicas.combines_gradients or not feed.filler:
                self._updater.backward(loss)
            else:  # The other ranks wait for this one if their backward pass has a sum over the processes.
                torch.autograd.grad(loss, [x for x in self.module.parameters() if x.requires_grad], allow_unused=True)
        self._recompute = compute
        return scores.with_arrays(read_scores())

    def _scores_and_objective(
        self, step: Step, feed: Feed, info: StepInfo, counts: Mapping[str, float] | None
    ) -> tuple[Scores, torch.Tensor]:
        if self.compiled and not feed.filler:
            scale = self._updater.scaled(torch.ones((), device=self._device))
            if result := self.compiled.differentiate(step, feed, info, counts, scale):
                return result
        ctx = self.run_eagerly(step, feed, info)
        scores = Scores.capture(ctx)
        if self.joins_counts:
            counts = self.joint_counts({name: 0 if feed.filler else float(n) for name, n in scores.counts().items()})
        loss = self.objective(ctx, counts)
        return scores, loss * 0 if feed.filler else loss

    @property
    def joins_counts(self) -> bool:
        """Whether the losses are normalised over the batches of all ranks."""
        distribution = self.group.distribution
        return distribution is not None and distribution.joint_batch and self._replicas.combines_gradients

    def joint_counts(self, own: Mapping[str, float]) -> Mapping[str, float]:
        joint: Counter[str] = Counter()
        for of_rank in self.group.gather(own):
            joint.update(of_rank)
        return joint

    def objective(self, ctx: sl.RunCtx, counts: Mapping[str, Any] | None) -> torch.Tensor:
        loss: torch.Tensor = objective(ctx, counts)
        if not loss.requires_grad:
            raise refusals.no_gradient(ctx.losses)
        return loss * self.group.size if self.joins_counts else loss  # That turns the ranks' average into their sum.

    def update(self, seed: int) -> float | None:
        return self._updater.update(seed, self._recompute)

    def end_epoch(self) -> None:
        self._updater.end_epoch()

    # Files

    @classmethod
    def read_checkpoint(cls, path: Path, key: str | None = "model") -> Checkpoint:
        return files.read_checkpoint(path, key)

    @classmethod
    def write_checkpoint(cls, path: Path, checkpoint: Checkpoint) -> None:
        state = OrderedDict((name, files.from_numpy(array)) for name, array in checkpoint.arrays.items())
        files.save(path, {"model": state}, checkpoint.progress)

    @classmethod
    def verify(cls, path: Path) -> None:
        if not files.verify_archive(path):
            files.load(path)

    def save_weights(self, path: Path, progress: Progress) -> None:
        state = OrderedDict((name, value) for name, value in self._host_state().items() if name not in self.frozen)
        if self.group.rank == 0:
            files.save(path, {"model": state}, progress)

    def save_optimizer(self, path: Path, progress: Progress) -> None:
        content = self._updater.export_state()
        if self.group.rank == 0:
            files.save(path, content, progress)

    def load_optimizer(self, path: Path) -> None:
        self._updater.import_state(path)

    def get_local_state(self) -> dict[str, NDArray[Any]]:
        return self._updater.get_local_state()

    def set_local_state(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._updater.set_local_state(arrays)


def _unwrapped(module: torch.nn.Module) -> Any:
    return module.rf_module if isinstance(module, ModuleAsTorch) else module
