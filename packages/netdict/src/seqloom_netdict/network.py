"""A ``network`` dict as a module."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import seqloom as sl
from seqloom.errors import ArgumentError, DimError, did_you_mean
from seqloom.switches import MASKING_OPS
from seqloom_netdict.axes import batch_major
from seqloom_netdict.call import Call, Closable, Facts, Variable
from seqloom_netdict.errors import NetworkError
from seqloom_netdict.evaluation import Evaluation
from seqloom_netdict.graph import Graph
from seqloom_netdict.node import DATA, Node
from seqloom_netdict.trial import run_trial


class Network(sl.Module):
    """The needed layers of a ``network`` dict. Its parameters have the keys and shapes of RETURNN's variables.

    ``extern_data`` holds templates of the inputs. ``outputs`` names layers to build beside those that RETURNN would.
    With ``mask_padding``, a sequence gets the result that RETURNN gives it in a batch of its own. ``default_input`` and
    ``default_target`` are the keys for layers that name none. A ``dry_run`` writes no files. Whatever keeps the network
    from being built is raised as one ``NetworkError``.
    """

    def __init__(
        self,
        network: Mapping[str, Any],
        extern_data: sl.TensorDict,
        *,
        behavior_version: int = 0,
        mask_padding: bool = False,
        outputs: Iterable[str] = ("output",),
        default_input: str = "data",
        default_target: str = "classes",
        dry_run: bool = False,
    ) -> None:
        graph = Graph(network, list(extern_data), outputs, default_input, default_target)
        self._nodes, self._names = graph.nodes, {name: name for name in graph.nodes} | graph.outputs
        self._facts = Facts(behavior_version, mask_padding, graph.declared_dims)
        self._plans: dict[tuple[str, ...], list[tuple[Node, list[str]]]] = {}
        self._resources: dict[str, Closable] | None = None if dry_run else {}
        self._losses = sorted((node for node in self._nodes.values() if node.loss), key=lambda node: node.name)
        self._penalties: dict[str, float] = {}
        with self._switches():
            run_trial(graph, extern_data, self._facts)
        for key, variable in self._facts.variables.items():
            if hasattr(self, name := key.partition(".")[0]):
                graph.problems.append((variable.layer, f"the key {key!r} clashes with the module's own {name!r}"))
        if graph.problems:
            raise NetworkError(graph.problems)
        for key, variable in self._facts.variables.items():
            self._add_parameter(key, variable)

    def _add_parameter(self, key: str, variable: Variable) -> None:
        holder: sl.Module = self
        *path, name = key.split(".")  # A dot in a parameter's name always leads into a module.
        for part in path:
            holder = vars(holder).setdefault(part, sl.Module())
        parameter = sl.Parameter(
            [sl.Dim(size, name=f"{key}:{axis}") for axis, size in enumerate(variable.shape)],
            variable.dtype,
            initial=variable.initial,
            auxiliary=variable.auxiliary,
            trainable=None if variable.trainable else False,
        )
        setattr(holder, name, parameter)
        parts = variable.layer.split("/")  # The L2 of a subnetwork covers its layers.
        owners = (self._nodes.get("/".join(parts[: end + 1])) for end in range(len(parts)))
        if factor := sum(owner.common.L2 or 0 for owner in owners if owner is not None):
            self._penalties[key] = factor

    @property
    def layer_names(self) -> list[str]:
        """The layers that are built, each after those that it needs."""
        return list(self._nodes)

    @property
    def looks_across_time(self) -> bool:
        """Whether any output or loss of a frame depends on other frames."""
        return self._facts.looks_across_time

    @property
    def has_side_effects(self) -> bool:
        """Whether a layer writes a file, which cannot be traced."""
        return bool(self._facts.with_side_effects)

    def data_keys(self, layers: Sequence[str] | None = None) -> set[str]:
        """The keys of ``extern_data`` that these layers need, or by default ``train_step``."""
        wanted = self._for_losses() if layers is None else self._full_names(layers)
        names = [*wanted, *(name for node, _ in self._plan(wanted) for name in node.needs)]
        return {name.removeprefix(DATA) for name in names if name not in self._nodes}

    def __call__(self, extern_data: sl.TensorDict, layers: Sequence[str] = ("output",)) -> dict[str, sl.Tensor]:
        """The outputs of ``layers``, with the batch first, then the dynamic dims, then the rest as in RETURNN."""
        names = self._full_names(layers)
        with self._switches():
            evaluation = self._evaluate(extern_data, names)
            return {given: batch_major(evaluation[name].tensor) for given, name in zip(layers, names, strict=True)}

    def train_step(self, extern_data: sl.TensorDict, *, name_single_loss: bool = False) -> None:
        """Mark ``score_LAYER`` and ``error_LAYER``, and in training the L2 terms as ``constraints``.

        A sole error is just ``error``, and a sole loss ``score`` unless ``name_single_loss`` is set.
        """
        ctx = sl.get_run_ctx()
        penalty = self._penalty() if ctx.train_flag else None
        with self._switches():
            evaluation = self._evaluate(extern_data, self._for_losses())
            results = [(node, *evaluation.loss(node)) for node in self._losses]
        losses = [(node, loss, count) for node, loss, _, count in results if loss is not None]
        errors = [(node, error, count) for node, _, error, count in results if error is not None]
        for kind, present, named in (("score", losses, name_single_loss), ("error", errors, False)):
            for node, values, count in present:
                assert node.loss is not None
                if not (node.common.only_on_eval and ctx.train_flag):
                    ctx.mark_as_loss(
                        values,
                        f"{kind}_{node.name}" if named or len(present) > 1 else kind,
                        scale=node.loss.scale,
                        as_error=kind == "error",
                        use_normalized_loss=node.loss.normalized,
                        custom_inv_norm_factor=count,
                    )
        if penalty is not None:
            ctx.mark_as_loss(penalty, "constraints")

    def close(self) -> None:
        """Complete the files of ``hdf_dump`` layers, as the engine does after a task and the process when it ends."""
        while self._resources:
            self._resources.popitem()[1].close()

    def _penalty(self) -> sl.Tensor | None:
        weights = [(self.get_deep(key), factor) for key, factor in self._penalties.items()]
        terms = [sl.reduce_sum(w * w, axis=w.dims) * factor for w, factor in weights]
        return sum(terms[1:], terms[0]) if terms else None

    def _switches(self) -> AbstractContextManager[object]:
        """The layers say themselves where padding leaks, whatever the behaviour version means for other modules."""
        packing = {"packing": False} if self._facts.padding_leaks else {}
        return sl.switches_ctx(masked_ops=MASKING_OPS, consistent_same_padding=False, **packing)

    def _full_names(self, layers: Sequence[str]) -> tuple[str, ...]:
        for name in layers:
            if name not in self._names:
                raise ArgumentError(
                    f"the network has not built a layer {name!r}. Name it among the outputs."
                    + did_you_mean(name, self._names)
                )
        return tuple(self._names[name] for name in layers)

    def _for_losses(self) -> tuple[str, ...]:
        return tuple(name for node in self._losses for name in (node.name, node.target) if name is not None)

    def _plan(self, wanted: tuple[str, ...]) -> list[tuple[Node, list[str]]]:
        """The layers to compute, each with those that nothing needs after it."""
        if wanted not in self._plans:
            needed, plan = {*wanted, *self._facts.with_side_effects}, []
            for node in reversed(self._nodes.values()):
                if node.name in needed:
                    plan.append((node, [name for name in node.needs if name not in needed]))
                    needed.update(node.needs)
            self._plans[wanted] = plan[::-1]
        return self._plans[wanted]

    def _evaluate(self, extern_data: sl.TensorDict, wanted: tuple[str, ...]) -> Evaluation:
        evaluation = Evaluation(Call(self._facts, extern_data, self, self._resources))
        for node, finished in self._plan(wanted):
            try:
                evaluation.compute(node)
            except DimError as error:
                raise DimError(f"layer {node.name!r}: {error}") from error
            for name in finished:
                evaluation.forget(name)
        return evaluation
