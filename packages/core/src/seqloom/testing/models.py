"""Checks that a model's outputs depend neither on the backend nor on the batch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

import seqloom as sl
from seqloom.backend import backend_of, installed_backends, select_backend_ctx
from seqloom.errors import ArgumentError
from seqloom.training import Feed, Outputs, Step, StepInfo
from seqloom.training.step import TAG_KEY

Model = TypeVar("Model", bound=sl.Module)
Forward: TypeAlias = Callable[[Model, sl.TensorDict], sl.Tensor | Mapping[str, sl.Tensor]]
Results: TypeAlias = list[dict[str, NDArray[Any]]]
"""The outputs of each sequence, without padding."""

DEFAULT_LENGTHS = (11, 16, 7)


def assert_same_on_all_backends(
    get_model: Callable[[], Model],
    forward: Forward[Model],
    extern_data: Mapping[str, Any],
    *,
    backends: Sequence[str] | None = None,
    lengths: Sequence[int] = DEFAULT_LENGTHS,
    tolerance: float = 1e-5,
) -> None:
    """Raise ``AssertionError`` unless a model gives the same outputs on the CPU of each of the ``backends``.

    The default is all that are installed. Each gets the weights that ``get_model()`` has on the first. ``extern_data``
    declares the inputs as a config does, and they are filled with random sequences of these ``lengths``.
    ``forward(model, data)`` returns a tensor, or a dict of them. ``tolerance`` is both relative and absolute.
    """
    names = list(installed_backends() if backends is None else backends)
    if len(set(names)) < 2:
        raise ArgumentError(f"assert_same_on_all_backends needs two backends to compare, but has only {names}.")
    inputs = _templates(extern_data)
    feed = _random_feed(inputs, lengths)
    weights: dict[str, sl.Parameter] = {}
    results = {}
    for name in names:
        with select_backend_ctx(name), sl.set_default_device_ctx("cpu"):
            model = get_model()
            for path, parameter in model.named_parameters():
                first = weights.setdefault(path, parameter)
                parameter.assign(first.backend.to_numpy(first.raw_tensor))
            results[name] = _run(model, forward, inputs, feed)
        _compare(results[name], f"on {name}", results[names[0]], f"on {names[0]}", tolerance)


def assert_same_alone_as_in_batch(
    get_model: Callable[[], Model],
    forward: Forward[Model],
    extern_data: Mapping[str, Any],
    *,
    lengths: Sequence[int] = DEFAULT_LENGTHS,
    tolerance: float = 1e-5,
) -> None:
    """Raise ``AssertionError`` unless a sequence gets the same outputs alone as in a batch, padded or packed.

    This runs on the selected backend, with random values in the padding. For the arguments, see
    :func:`assert_same_on_all_backends`.
    """
    inputs, model = _templates(extern_data), get_model()
    feed = _random_feed(inputs, lengths)
    alone = [_run(model, forward, inputs, feed.select([row]))[0] for row in range(len(feed))]
    for packing, where in ((False, "in a padded batch"), (True, "in a packed batch")):
        with sl.switches_ctx(packing=packing):
            _compare(_run(model, forward, inputs, feed), where, alone, "alone", tolerance)


def _templates(extern_data: Mapping[str, Any]) -> sl.TensorDict:
    inputs = sl.TensorDict()
    inputs.update(extern_data, auto_convert=True)
    for key, template in inputs.data.items():
        if template.dims[:1] != (sl.batch_dim,) or any(dim.dimension is None for dim in template.dims[2:]):
            raise ArgumentError(
                f"the input {key!r} has dims {template.dims}. batch_dim must come first, and only the second dim may "
                "have lengths."
            )
    return inputs.copy_template()


def _random_feed(inputs: sl.TensorDict, lengths: Sequence[int]) -> Feed:
    rng = np.random.default_rng(0)
    # Each dim has the lengths in another order, which shows if the model mixes up two dims.
    dynamic = [dim for dim in inputs.all_dims() if dim.dimension is None and dim != sl.batch_dim]
    sizes = {dim: np.roll(np.array(lengths, "int32"), shift) for shift, dim in enumerate(dynamic)}

    def draw(template: sl.Tensor) -> NDArray[Any]:
        shape = [len(lengths), *(max(lengths) if dim in sizes else dim.width for dim in template.dims[1:])]
        if sl.is_float_dtype(template.dtype):
            return rng.standard_normal(shape).astype(template.dtype)
        classes = 2 if template.sparse_dim is None else template.sparse_dim.width
        return rng.integers(classes, size=shape).astype(template.dtype)

    return Feed(
        {TAG_KEY: np.arange(len(lengths)).astype(str), **{key: draw(inputs[key]) for key in inputs}},
        {key: sizes[dim] for key in inputs for dim in inputs[key].dims if dim in sizes},
    )


def _run(model: Model, forward: Forward[Model], inputs: sl.TensorDict, feed: Feed) -> Results:
    def mark_outputs(data: sl.TensorDict) -> None:
        result = forward(model, data)
        for name, tensor in result.items() if isinstance(result, Mapping) else [("output", result)]:
            tensor.mark_as_output(name, shape=tensor.dims)

    backend, device = sl.get_backend(), sl.get_default_device()
    ctx = Step(mark_outputs, inputs, is_forward=True).run(
        {key: backend.from_numpy(feed.data[key].copy(), device) for key in inputs},
        {key: backend.from_numpy(sizes, "cpu") for key, sizes in feed.lengths.items()},
        backend.full((), len(feed), "int32", "cpu"),
        StepInfo(epoch=1, step=0, seed=0),
    )
    outputs = Outputs.capture(ctx)
    outputs = outputs.with_arrays([backend_of(raw).to_numpy(raw) for raw in outputs.arrays])
    return [{name: x.raw_tensor for name, x in sequence.data.items()} for sequence in outputs.sequences(len(feed))]


def _compare(actual: Results, where: str, expected: Results, expected_where: str, tolerance: float) -> None:
    for row, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        for name, x in got.items():
            y, subject = wanted[name], f"The output {name!r} of sequence {row}"
            if x.shape != y.shape:
                raise AssertionError(f"{subject} has the shape {x.shape} {where}, but {y.shape} {expected_where}.")
            if (wrong := ~np.isclose(x, y, tolerance, tolerance, equal_nan=False)).any():
                first = tuple(np.argwhere(wrong)[0].tolist())
                raise AssertionError(
                    f"{subject} is {x[first]:.7g} {where}, but {y[first]:.7g} {expected_where}, at index {first}. "
                    f"Of its {x.size} values, {wrong.sum()} differ."
                )
