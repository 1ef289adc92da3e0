"""Initial values by TensorFlow's names and rules, drawn by any backend."""

import ast
import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom_netdict.errors import WrongValueError


@dataclass(frozen=True)
class _Drawn(sl.init.ParamInit):
    distribution: str
    options: Mapping[str, float]

    def __call__(
        self, dims: Sequence[sl.Dim], dtype: str, sparse_dim: sl.Dim | None = None, device: str | None = None
    ) -> sl.Tensor:
        options: dict[str, Any] = dict(self.options)
        return sl.random(dims, distribution=self.distribution, dtype=dtype, device=device, **options)


class _VarianceScaling(sl.init.VarianceScaling):
    """TensorFlow's fans are those of a filter ``[window..., in, out]``."""

    def __call__(
        self, dims: Sequence[sl.Dim], dtype: str, sparse_dim: sl.Dim | None = None, device: str | None = None
    ) -> sl.Tensor:
        order = dims if len(dims) < 3 else [dims[-1], dims[-2], *dims[:-2]]
        return super().__call__(order, dtype, sparse_dim, device)


@dataclass(frozen=True)
class _Orthogonal(sl.init.ParamInit):
    gain: float = 1.0

    def __call__(
        self, dims: Sequence[sl.Dim], dtype: str, sparse_dim: sl.Dim | None = None, device: str | None = None
    ) -> sl.Tensor:
        noise = sl.random_normal(dims, dtype="float32", device="cpu")
        values = noise.backend.to_numpy(noise.raw_tensor)
        matrix = values.reshape(-1, values.shape[-1])
        wide = matrix.shape[0] < matrix.shape[1]
        q, r = np.linalg.qr(matrix.T if wide else matrix)
        q = q * np.sign(np.diag(r)) * self.gain
        return sl.convert_to_tensor((q.T if wide else q).reshape(values.shape), dims=dims, dtype=dtype, device=device)


def _scaling(scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal") -> _VarianceScaling:
    return _VarianceScaling(float(scale), mode, distribution)


def _normal(distribution: str, mean: float = 0.0, stddev: float = 1.0) -> _Drawn:
    return _Drawn(distribution, {"mean": float(mean), "stddev": float(stddev)})


def _uniform(minval: float = 0.0, maxval: float | None = None) -> _Drawn:
    return _Drawn("uniform", {"minval": float(minval), "maxval": 1.0 if maxval is None else float(maxval)})


GLOROT = _scaling(1, "fan_avg", "uniform")

_FACTORIES: dict[str, Callable[..., Any]] = {
    "zeros": lambda: 0.0,
    "ones": lambda: 1.0,
    "constant": lambda value=0: value,
    "randomnormal": functools.partial(_normal, "normal"),
    "truncatednormal": functools.partial(_normal, "truncated_normal"),
    "randomuniform": _uniform,
    "orthogonal": _Orthogonal,
    "variancescaling": _scaling,
    "xavier": lambda: GLOROT,
    **{
        family + distribution: functools.partial(_scaling, scale, mode, distribution)
        for family, scale, mode in (("glorot", 1, "fan_avg"), ("he", 2, "fan_in"), ("lecun", 1, "fan_in"))
        for distribution in ("uniform", "normal")
    },
}


def _parse(value: Any) -> Any:
    if isinstance(value, numbers.Real | np.ndarray | sl.init.ParamInit):
        return value
    if not isinstance(value, str | Mapping):
        raise WrongValueError("a number, an array, a string or a dict")
    try:
        name, arguments, options = _call_in(value)
        factory = _FACTORIES.get(name.lower().replace("_", "").removesuffix("initializer"))
        if factory is None:
            raise ConfigError(f"there is no initializer {name!r}")
        return factory(*arguments, **options)
    except Exception as error:  # Its arguments are the config's code.
        raise ConfigError(str(error)) from error


def _call_in(given: str | Mapping[str, Any]) -> tuple[str, list[Any], dict[str, Any]]:
    """The name and the arguments in a dict, in ``"name"``, or in ``"name(arguments)"``, which may be arithmetic."""
    if isinstance(given, Mapping):
        return given.get("class", ""), [], {key: value for key, value in given.items() if key != "class"}
    call = ast.parse(given.strip(), mode="eval").body
    name = ast.unparse(call.func if isinstance(call, ast.Call) else call)
    if not isinstance(call, ast.Call):
        return name, [], {}

    def value(node: ast.expr) -> Any:
        return eval(ast.unparse(node), {"math": math, "numpy": np, "np": np})

    return name, [value(node) for node in call.args], {str(word.arg): value(word.value) for word in call.keywords}


Initializer = Annotated[Any, _parse]
"""The type of an option that gives initial values. It becomes something that ``Parameter.initial`` takes."""
