"""Element-wise functions, and new tensors."""

import math
import operator

import numpy as np

import seqloom as sl
from tests.core.registry import case, exempt
from tests.core.registry.inputs import CLASSES, FEATURE


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def table(functions, operands, arrays):
    """One case for several functions that take the same operands."""
    case(
        " ".join(functions),
        lambda d: [getattr(sl, name)(*operands(d)) for name in functions],
        lambda s: [function(*arrays(s)) for function in functions.values()],
    )


table(
    {name: getattr(np, name) for name in ("abs", "floor", "ceil", "round", "exp", "expm1", "sin", "cos", "tanh")}
    | {"neg": np.negative, "square": np.square, "identity": np.array, "copy": np.array, "stop_gradient": np.array},
    lambda d: [sl.tanh(d.x) * 3],
    lambda s: [np.tanh(s.x) * 3],
)
table(
    {
        "sigmoid": sigmoid,
        "log_sigmoid": lambda x: np.log(sigmoid(x)),
        "relu": lambda x: x * (x > 0),
        "relu_square": lambda x: x * x * (x > 0),
        "silu": lambda x: x * sigmoid(x),
        "swish": lambda x: x * sigmoid(x),
        "gelu": lambda x: x * (1 + np.vectorize(math.erf, otypes="f")(x / 2**0.5)) / 2,
        "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
        "selu": lambda x: 1.050701 * np.where(x > 0, x, 1.673263 * np.expm1(x)),
    },
    lambda d: [d.x],
    lambda s: [s.x],
)
table(
    {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5, "reciprocal": np.reciprocal},
    lambda d: [d.x * d.x + 0.1],
    lambda s: [s.x * s.x + 0.1],
)
table(
    {"is_finite": np.isfinite, "is_infinite": np.isinf, "is_neg_infinite": np.isneginf},
    lambda d: [sl.where(d.mask, sl.round(d.x) * math.inf, d.x)],
    lambda s: [np.where(s.mask[:, None], np.round(s.x) * math.inf, s.x)],
)
table(
    {name: getattr(operator, name) for name in ("add", "sub", "mul")}
    | {name: getattr(np, name) for name in ("true_divide", "mod", "maximum", "minimum")}
    | {"squared_difference": lambda a, b: (a - b) ** 2, "log_add_exp": np.logaddexp},
    lambda d: [d.x, d.vector],
    lambda s: [s.x, s.vector],
)
table(
    {name: getattr(np, name) for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")}
    | {"floor_divide": np.floor_divide, "ceil_divide": lambda a, b: np.ceil(a / b).astype(int)},
    lambda d: [d.labels - 2, d.counts + 1],
    lambda s: [s.labels - 2, s.counts + 1],
)
table(
    dict.fromkeys(["logical_and", "opt_logical_and"], np.logical_and)
    | dict.fromkeys(["logical_or", "opt_logical_or"], np.logical_or),
    lambda d: [d.mask, d.signal > 0],
    lambda s: [s.mask, s.signal > 0],
)
case(
    "pow logical_not safe_log cast copy_to_device",
    lambda d: [
        sl.pow(sl.sigmoid(d.x) + 1, d.y),
        sl.logical_not(d.mask),
        sl.safe_log(d.x, eps=0.5),
        sl.cast(d.signal * 3, "int32"),
        sl.copy_to_device(d.x),
    ],
    lambda s: [(sigmoid(s.x) + 1) ** s.y, ~s.mask, np.log(np.maximum(s.x, 0.5)), (s.signal * 3).astype(int), s.x],
)
case(
    "combine combine_bc compare compare_bc",
    lambda d: [
        sl.combine(d.x, "*", d.signal),
        sl.combine_bc(d.x, "sub", d.memory, dim_order=[d.batch, d.other, d.time, FEATURE]),
        sl.compare(d.x, "<", d.y),
        sl.compare_bc(d.labels, "equal", d.targets),
    ],
    lambda s: [s.x * s.signal[:, None], s.x - s.memory[:, None], s.x < s.y, s.labels[:, None] == s.targets],
)
case(
    "where clip_by_value lerp",
    lambda d: [sl.where(d.mask, d.x, d.vector), sl.clip_by_value(d.x, -0.5, d.y), sl.lerp(d.x, d.y, d.vector)],
    lambda s: [np.where(s.mask[:, None], s.x, s.vector), np.clip(s.x, -0.5, s.y), s.x + s.vector * (s.y - s.x)],
)
case("gating", lambda d: sl.gating(d.x), lambda s: s.x[:, :2] * sigmoid(s.x[:, 2:]))
case("dropout", lambda d: sl.dropout(d.x, 0.5), lambda s: s.x)
case(
    "zeros ones full fill constant zeros_like ones_like",
    lambda d: [
        *(make([d.batch, d.time]) for make in (sl.zeros, sl.ones)),
        *(make(dims=[d.batch, d.time], fill_value=d.amount) for make in (sl.full, sl.fill)),
        sl.constant(2.5, dims=[d.batch, d.other]),
        sl.zeros_like(d.labels),
        sl.ones_like(d.x),
    ],
    lambda s: [
        *(np.full(len(s.x), value) for value in (0.0, 1.0, s.amount, s.amount)),
        np.full(len(s.memory), 2.5),
        np.zeros_like(s.labels),
        np.ones_like(s.x),
    ],
)
case(
    "range_over_dim range_over_dim_strided range_over_merged_dims",
    lambda d: [
        sl.range_over_dim(d.time),
        sl.range_over_dim_strided(d.time, stride=2, dtype="float32"),
        sl.range_over_merged_dims([d.time, FEATURE]),
    ],
    lambda s: [np.arange(len(s.x)), np.arange(0.0, len(s.x), 2), np.arange(s.x.size).reshape(-1, 4)],
)
case(
    "sequence_mask num_elements_of_shape last_frame_position_of_dim",
    lambda d: [
        sl.reduce_sum(sl.sequence_mask([d.time, d.other]), axis=[d.time, d.other], use_mask=False),
        sl.num_elements_of_shape([d.time, FEATURE]),
        sl.last_frame_position_of_dim(d.time),
    ],
    lambda s: [len(s.x) * len(s.memory), s.x.size, max(len(s.x) - 1, 0)],
)
case(
    "one_hot sparse_to_dense set_sparse_dim",
    lambda d: [
        sl.one_hot(sl.set_sparse_dim(d.counts, CLASSES)),
        sl.sparse_to_dense(d.labels, label_value=d.signal, other_value=-1.0),
    ],
    lambda s: [np.eye(5)[s.counts], np.where(np.eye(5)[s.labels], s.signal[:, None], -1)],
)
case(
    "random random_uniform random_normal random_truncated_normal: within narrow limits",
    lambda d: [
        sl.random([d.batch, d.time], distribution="uniform", minval=d.counts, maxval=d.counts + 1, dtype="int32"),
        sl.random_uniform(d.x.dims, minval=d.x, maxval=d.x),
        sl.random_normal(d.x.dims, mean=d.x, stddev=0.0),
        sl.random_truncated_normal(d.x.dims, mean=d.x, stddev=1e-6),
    ],
    lambda s: [s.counts, s.x, s.x, s.x],
)

exempt(
    "It describes data, and computes nothing.",
    "Dim Tensor TensorDict batch_dim single_step_dim convert_to_tensor is_float_dtype is_packed SeqloomError",
)
exempt(
    "It reads or changes a setting.",
    """get_backend get_selected_backend select_backend select_backend_numpy select_backend_tf select_backend_torch
    is_executing_eagerly switches_ctx dropout_broadcast_default get_default_array_index_dtype get_default_device
    get_default_dim_size_device get_default_float_dtype get_default_int_dtype set_default_device set_default_device_ctx
    set_default_float_dtype set_default_float_dtype_ctx set_random_seed get_random_state set_random_state
    RunCtx get_run_ctx init_forward_step_run_ctx init_train_step_run_ctx""",
)
