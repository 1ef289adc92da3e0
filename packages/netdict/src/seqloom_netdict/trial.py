"""The trial run, which finds a network's shapes and parameters on a small NumPy batch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

import seqloom as sl
from seqloom.backend import select_backend_ctx
from seqloom.errors import SeqloomError
from seqloom_netdict.call import Call, Facts
from seqloom_netdict.evaluation import Evaluation
from seqloom_netdict.graph import Graph
from seqloom_netdict.matching import origin

_FRAMES = 8


def run_trial(graph: Graph, templates: sl.TensorDict, facts: Facts) -> None:
    """Complete ``facts`` and the graph's problems. A layer behind one that has a problem is skipped."""
    with (
        select_backend_ctx("numpy"),
        sl.set_default_device_ctx("cpu"),
        sl.set_default_float_dtype_ctx("float64" if sl.get_default_float_dtype() == "float64" else "float32"),
        np.errstate(all="ignore"),
        _own_run_ctx(),
        _small_batch(templates) as data,
    ):
        evaluation = Evaluation(Call(facts, data, None, None))
        for node in graph.nodes.values():
            if node.layer_class is not None and all(name in evaluation for name in node.needs_in_trial):
                with _reporting(graph, node.name):
                    evaluation.compute(node)
        for node in graph.nodes.values():
            if node.loss is not None and node.name in evaluation and (node.target or node.name) in evaluation:
                with _reporting(graph, node.name):
                    evaluation.loss(node)


@contextmanager
def _reporting(graph: Graph, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Layers run the config's code, which may raise anything.
        text = str(error) if isinstance(error, SeqloomError) else f"{type(error).__name__}: {error}"
        graph.problems.append((name, text))


@contextmanager
def _own_run_ctx() -> Iterator[None]:
    """The last step's context may hold tensors of another backend or of a trace, and the trial must not add to it."""
    state = vars(sl.get_run_ctx())
    before = dict(state)
    state.update(vars(sl.RunCtx(stage="forward_step")))
    try:
        yield
    finally:
        state.update(before)


@contextmanager
def _small_batch(templates: sl.TensorDict) -> Iterator[sl.TensorDict]:
    """Zeros under the templates' own dims, which layers may name. These get their sizes back afterwards."""
    with ExitStack() as stack:
        for dim in dict.fromkeys([sl.batch_dim, *(origin(dim) for dim in templates.all_dims() if dim.is_dynamic())]):
            state = vars(dim.same_as or dim)  # Its sizes cannot be read if they are left over from a trace.
            stack.callback(state.update, dict(state))
            dims = [] if dim.is_batch_dim() else [sl.batch_dim]
            dim.reset_eager()
            dim.dyn_size_ext = sl.constant(_FRAMES if dims else 1, dims=dims, dtype="int32")
        yield sl.TensorDict(
            {
                key: sl.zeros(x.dims, dtype=x.dtype, sparse_dim=x.sparse_dim, feature_dim=x.feature_dim)
                for key, x in templates.data.items()
                if x.dtype not in ("string", "object")
            }
        )
