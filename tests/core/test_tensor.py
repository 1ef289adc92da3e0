"""Tensors and tensor dicts: construction, copies, roles, and the messages for mistakes."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import seqloom as sl
from seqloom import Dim, Tensor, TensorDict
from seqloom.errors import ArgumentError, DataError, DimError, DTypeError
from seqloom.tensor import fill_padding
from seqloom.tensor.axis_methods import ImplicitDynSizeDim, ImplicitSparseDim, VerifyOutShapeException
from tests.core.test_dim import ragged, refill, values

DATA = np.arange(24, dtype="float32").reshape(2, 3, 4)


def example():
    batch, feature = Dim(2, name="batch"), Dim(4, name="feature")
    time = ragged([3, 1], batch)
    return sl.convert_to_tensor(DATA, dims=[batch, time, feature], feature_dim=feature), batch, time, feature


def test_copies_rearrange_and_keep_roles(backend):
    x, batch, time, feature = example()
    moved = x.copy_transpose([feature, batch, time])
    assert moved.dims == (feature, batch, time) and moved.feature_dim_axis == 0
    assert np.array_equal(values(moved), DATA.transpose(2, 0, 1))
    assert np.array_equal(values(x.copy_move_axis(0, -1)), np.moveaxis(DATA, 0, -1))
    assert np.array_equal(values(x.copy_swap_axes(0, 2)), DATA.swapaxes(0, 2))
    assert x.copy().raw_tensor is x.raw_tensor
    template = x.copy_template(dtype="int32")
    assert (template.raw_tensor, template.dims, template.dtype, template.device) == (None, x.dims, "int32", None)
    assert x.copy_template_excluding_axis(2).feature_dim is None
    assert x.copy_template_replace_dim_tag(2, other := Dim(7)).feature_dim == other
    assert x.copy_template_new_dim_tags([time, batch]).dims == (time, batch)


def test_compatible_copies(backend):
    x, batch, time, feature = example()
    bias = sl.convert_to_tensor(DATA[0, 0], dims=[feature])
    assert values(bias.copy_compatible_to(x)).shape == (1, 1, 4)
    assert np.array_equal(values(bias.copy_compatible_to(x, unbroadcast=True)), np.broadcast_to(DATA[0, 0], (2, 3, 4)))
    assert values(bias.copy_compatible_to(x, unbroadcast=True, except_axis=time)).shape == (2, 1, 4)
    spread = bias.copy_compatible_to_dims([feature, batch])
    assert spread.dims[1] != batch and spread.batch_shape == (4, 1)
    assert tuple(x.copy_compatible_to_dims_raw([time, Dim(9), feature, batch]).shape) == (3, 1, 4, 2)
    with pytest.raises(DimError, match="needs the dim 'time'"):
        x.copy_compatible_to_dims([batch, feature])


def test_masks_and_counts(backend):
    x, batch, time, feature = example()
    real = np.array([[True, True, True], [True, False, False]])
    assert np.array_equal(values(x.copy_masked(-1.0)), np.where(real[..., None], DATA, -1))
    assert np.array_equal(x.backend.to_numpy(x.get_sequence_mask_broadcast()), real[..., None])
    assert np.array_equal(values(x.copy_transpose([time, feature, batch]).get_sequence_mask_tensor(0)), real.T)
    assert x.backend.to_numpy(x.get_sequence_lengths()).tolist() == [3, 1]
    assert int(values(x.num_elements())) == 16 and sl.zeros([batch, feature]).num_elements() == 8


def test_questions_about_axes():
    time, feature = Dim(Tensor("sizes", [sl.batch_dim], "int32")), Dim(4)
    x = Tensor("x", [time, sl.batch_dim, feature], "float32")
    assert (x.batch_shape, x.batch_ndim, x.shape, x.ndim) == ((None, None, 4), 3, (None, 4), 2)
    assert (x.batch_dim_axis, x.get_batch_dim_tag(), x.get_time_dim_tag()) == (1, sl.batch_dim, time)
    assert (x.feature_dim, x.dim, x.sparse, x.get_dyn_size_tags()) == (None, None, False, [time])
    assert x.get_axes_from_description(["B", feature, -3]) == [1, 2, 0]
    assert x.remaining_dims(time) == [sl.batch_dim, feature] and x.dims_set == {*x.dim_tags}
    x.feature_dim_axis = 2
    assert (x.feature_dim, x.dim, x.get_dim(2)) == (feature, 4, 4)


def test_verify_out_shape_counts_implicit_dims():
    batch, classes = Dim(2), Dim(5)
    time = ragged([3, 1], batch)
    labels = Tensor("labels", [time], "int32", sparse_dim=classes)
    labels.verify_out_shape({time, ImplicitSparseDim(classes), ImplicitDynSizeDim(batch)})
    labels.verify_out_shape({time, classes, batch})
    labels.verify_out_shape({time}, allow_missing_implicit_dims=True)
    for wrong in ({time}, {classes, batch}, {time, classes, batch, Dim(1)}):
        with pytest.raises(VerifyOutShapeException):
            labels.verify_out_shape(wrong)


@pytest.mark.parametrize(
    "keywords, shape, dtype, dim, feature_axis",
    [
        ({"dim": 40}, (None, None, 40), "float32", 40, 2),
        ({"shape": (None, 3, 5)}, (None, None, 3, 5), "float32", 5, 3),
        ({"dim": 7, "sparse": True}, (None, None), "int32", 7, None),
        ({"shape": (), "dim": 7, "sparse": True}, (None,), "int32", 7, None),
        ({"shape": (6,), "batch_dim_axis": None}, (6,), "float32", 6, 0),
        ({"dim_tags": [sl.batch_dim, Dim(None), Dim(8)], "dtype": "float16"}, (None, None, 8), "float16", 8, 2),
    ],
)
def test_the_older_form_guesses_dims_and_roles(keywords, shape, dtype, dim, feature_axis):
    x = Tensor("x", **keywords)
    assert (x.batch_shape, x.dtype, x.dim, x.feature_dim_axis) == (shape, dtype, dim, feature_axis)


def test_the_older_form_has_a_time_dim_that_is_ready_for_sizes():
    x = Tensor("x", dim=2)
    x.get_time_dim_tag().dyn_size_ext.raw_tensor = np.array([1, 2], "int32")
    x.raw_tensor = np.ones((2, 2, 2), "float32")
    assert values(sl.reduce_sum(x, axis=x.dims[1:])).tolist() == [2, 4]
    assert Tensor("y", dim=3, same_dim_tags_as={"t": x.dims[1]}).dims[1] == x.dims[1]


def test_a_vocabulary_belongs_to_the_sparse_dim():
    vocab = SimpleNamespace(num_labels=5)
    labels = Tensor("labels", sparse=True, vocab=vocab)
    assert labels.dim == 5 and labels.sparse_dim.vocab is labels.vocab is vocab
    with pytest.raises(DimError, match="one entry per label"):
        Tensor("labels", dim=4, sparse=True, vocab=vocab)


def test_pickling_keeps_values_sizes_and_roles(backend):
    x, *_ = example()
    y = pickle.loads(pickle.dumps(x))
    assert y.dims[1] != x.dims[1] and y.feature_dim == y.dims[2]
    assert np.array_equal(values(sl.reduce_sum(y, axis=y.dims[1])), [DATA[0].sum(0), DATA[1, 0]])


@pytest.mark.parametrize(
    "left, right, result",
    [
        ("int32", "int64", "int64"),
        ("int64", "float32", "float32"),
        ("bool", "int32", "int32"),
        ("uint8", "int8", "int16"),
    ],
)
def test_dtypes_mix_as_in_torch(backend, left, right, result):
    dim = Dim(2)
    assert (sl.ones([dim], dtype=left) * sl.ones([dim], dtype=right)).dtype == result


def test_numbers_and_scalar_tensors_do_not_widen_a_tensor(backend):
    x = sl.convert_to_tensor(np.array([7, -7], "int32"), dims=[Dim(2)])
    assert [y.dtype for y in (x + 1, np.int64(2) * x, x + sl.ones([], dtype="int64"))] == ["int32"] * 3
    assert [y.dtype for y in (x * 0.5, x / 2, x / x)] == ["float32"] * 3
    assert (values(x // 2).tolist(), values(x % 3).tolist(), values(10 - x).tolist()) == ([3, -4], [1, 2], [3, 17])


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda x, *_: bool(x), DTypeError, "no truth value"),
        (lambda x, *_: x[0], DTypeError, "sl.gather or sl.slice"),
        (lambda x, *_: x + DATA, DTypeError, "convert_to_tensor"),
        (lambda x, *_: x + x.copy_template(), DimError, "is a template"),
        (lambda x, *_: sl.relu(x.copy_template()), DimError, "relu needs values"),
        (lambda x, *_: sl.reduce_sum(x, axis=1), DimError, "reduce_sum needs a Dim"),
        (
            lambda x, *_: sl.softmax(x, axis=Dim(4, name="feature")),
            DimError,
            "softmax needs the dim.*match by identity",
        ),
        (
            lambda x, *_: sl.Linear(Dim(4, name="in"), Dim(2))(x),
            DimError,
            r"Linear needs the dim 'in'\(4\).*replace_dim",
        ),
        (lambda x, b, t, f: sl.Linear(f, Dim(2))(sl.cast(x, "int32")), DTypeError, "float32 weights"),
        (lambda x, b, t, f: sl.matmul(x, sl.ones([b]), reduce=f), DimError, "the right operand has dims"),
        (lambda x, b, t, f: sl.convert_to_tensor(DATA, dims=[b, f, t]), DimError, "cannot hold an array of shape"),
        (lambda x, b, t, f: x + sl.convert_to_tensor(np.ones((2, 5), "float32"), dims=[b, t]), DimError, "same width"),
        (lambda x, *_: Tensor("x", x.dims, "int32", raw_tensor=x.raw_tensor), DTypeError, "dtype float32"),
        (lambda x, *_: Tensor("x", x.dims, "float"), DTypeError, "is not a dtype"),
        (lambda x, *_: setattr(x, "feature_dim", Dim(9)), DimError, "needs the dim"),
        (lambda x, *_: Tensor("x", shape=(None, 3), dim=4), DimError, "contradicts"),
        (lambda x, *_: Tensor("x", x.dims, sparse_dim=5), DimError, "must be a Dim"),
        (lambda x, b, t, f: sl.softmax(sl.ones([b, t + 1]), axis=t), DimError, r"Its 'time\+1'.* is derived from"),
        (lambda *_: sl.convert_to_tensor([[1, 2], [3]]), ArgumentError, "lists of one length"),
        (lambda x, *_: sl.convert_to_tensor([x, x]), ArgumentError, "use sl.stack"),
        (lambda *_: TensorDict([1]), DTypeError, "a list of Tensors"),
        (lambda x, *_: Tensor("x", x.dims, sparsedim=Dim(2)), ArgumentError, "Did you mean 'sparse_dim'"),
    ],
)
def test_mistakes_are_named(backend, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(*example())


def test_a_tensor_dict_round_trips_through_raw_arrays(backend):
    time, feature = Dim(None, name="time"), Dim(4)
    tensors = TensorDict()
    templates = {"x": {"dims": [sl.batch_dim, time, feature]}, "y": {"dims": [sl.batch_dim, time], "dtype": "int32"}}
    tensors.update(templates, auto_convert=True)
    lengths = np.array([3, 1], "int32")
    arrays = {"x": DATA, "x:size0": np.array(2, "int32"), "x:size1": lengths, "y": np.ones((2, 3), "int32")}
    tensors.assign_from_raw_tensor_dict_({key: sl.get_backend().from_numpy(array) for key, array in arrays.items()})
    assert values(sl.reduce_sum(tensors["y"], axis=time)).tolist() == [3, 1]
    assert list(tensors.as_raw_tensor_dict(exclude_duplicate_dims=True)) == list(arrays)
    assert list(tensors.as_raw_tensor_dict(include_scalar_dyn_sizes=False)) == ["x", "x:size1", "y", "y:size1"]
    assert int(tensors.as_raw_tensor_dict(include_const_sizes=True)["x:size2"]) == 4
    assert tensors.copy_template()["x"].raw_tensor is None and tensors["x"].raw_tensor is not None
    tensors.reset_content()
    assert (tensors["x"].raw_tensor, time.dyn_size, sl.batch_dim.dyn_size) == (None, None, None)


def test_assigning_too_few_raw_arrays_changes_nothing():
    x, _, time, _ = example()
    with pytest.raises(DataError, match=r"needs \['x:size1'\]"):
        TensorDict({"x": x}).assign_from_raw_tensor_dict_({"x": 2 * DATA})
    assert time.dyn_size.tolist() == [3, 1] and np.array_equal(x.raw_tensor, DATA)


def test_a_list_of_strings_stays_on_numpy(backend):
    assert sl.convert_to_tensor(["a", "bc"]).raw_tensor.tolist() == ["a", "bc"]


def test_a_missing_key_suggests_the_closest():
    with pytest.raises(DataError, match="Did you mean 'classes'") as error:
        TensorDict({"classes": Tensor("classes", [])})["clases"]
    assert isinstance(error.value, KeyError)


@pytest.mark.parametrize("dtype, value", [("bool", 0), ("int32", 0.0), ("int32", -1), ("float32", 0)])
def test_masking_keeps_the_dtype(backend, dtype, value):
    _, batch, time, _ = example()
    masked = sl.ones([batch, time], dtype=dtype).copy_masked(value)
    assert masked.dtype == dtype and values(masked).tolist() == [[1, 1, 1], [1, value, value]]
    with pytest.raises(DTypeError, match="cannot hold the mask value -inf"):
        sl.ones([batch, time], dtype="int32").copy_masked(-np.inf)


@pytest.mark.parametrize("lengths", [[3, 3], [3, 1]])
def test_writing_to_a_masked_copy_reaches_neither_the_original_nor_a_sum(backend, lengths):
    if not sl.get_backend().mutable_arrays:
        pytest.skip("its arrays cannot be written to")
    batch = Dim(2)
    time = ragged(lengths, batch)
    x = sl.ones([batch, time])
    for masked in (x.copy_masked(0), sl.unpack(sl.pack(x))):
        masked.copy().raw_tensor[...] = 2
        assert values(sl.reduce_sum(masked, axis=time)).tolist() == [2 * length for length in lengths]
        assert values(x).tolist() == [[1, 1, 1]] * 2


@pytest.mark.parametrize("preferred", [0, 1])
def test_matmul_reduces_the_preferred_of_two_equal_dims(backend, preferred):
    dim, square, vector = Dim(3), DATA[0, :, :3], DATA[1, 0, :3]
    dims = [dim.copy(match_priority=int(axis == preferred)) for axis in range(2)]
    matrix, x = sl.convert_to_tensor(square, dims=dims), sl.convert_to_tensor(vector, dims=[dim])
    for product in (sl.matmul(x, matrix, reduce=dim), sl.matmul(matrix, x, reduce=dim)):
        assert np.array_equal(values(product), np.tensordot(square, vector, (preferred, 0)))


def test_an_op_that_would_mix_up_two_equal_dims_says_so(backend):
    dim = Dim(3)
    matrix = sl.convert_to_tensor(DATA[0, :, :3], dims=[dim.copy(match_priority=1), dim])
    with pytest.raises(DimError, match="top_k cannot work on the first of two equal dims"):
        sl.top_k(matrix, axis=dim, k=1)
    best, _, _ = sl.top_k(matrix.copy_transpose([1, 0]), axis=dim, k=1)
    assert np.array_equal(values(best)[:, 0], DATA[0, :, :3].max(0))


def test_messages_name_the_operator():
    with pytest.raises(DTypeError, match=r"^the operator 'add' needs tensors or numbers"):
        example()[0] + None


def test_two_equal_dims_are_matched_by_their_priority(backend):
    dim, outer, square = Dim(3), Dim(2), DATA[0, :, :3]
    first = dim.copy(match_priority=1)
    x, y = sl.convert_to_tensor(square, dims=[first, dim]), sl.convert_to_tensor(10 * square, dims=[dim, first])
    for _ in range(2):
        assert np.array_equal(values(x + y), square + 10 * square.T)
    assert np.array_equal(values(x + x), 2 * square)
    assert np.array_equal(values(sl.where(x < 0, x, y)), 10 * square.T)
    stacked = sl.convert_to_tensor(DATA[:, :, :3], dims=[outer, first, dim])
    assert np.array_equal(values(stacked + y), DATA[:, :, :3] + 10 * square.T)
    assert np.array_equal(values(y.copy_compatible_to_dims([first, dim])), 10 * square.T)
    parameter = sl.Parameter(x.dims)
    parameter.assign(y)
    assert np.array_equal(values(parameter), 10 * square.T)


VIEWS = {
    "split": lambda x, feature: sl.split(x, axis=feature, out_dims=[Dim(1), Dim(3)])[1],
    "split_dims": lambda x, feature: sl.split_dims(x, axis=feature, dims=[Dim(2), Dim(2)]),
    "slice": lambda x, feature: sl.slice(x, axis=feature, start=1)[0],
    "replace_dim": lambda x, feature: sl.replace_dim(x, in_dim=feature)[0],
    "stop_gradient": lambda x, feature: sl.stop_gradient(x),
    "copy": lambda x, feature: x.copy(),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("written", [0, 1], ids=["source", "view"])
def test_padding_that_is_written_through_a_view_is_masked_again(backend, view, written):
    if not sl.get_backend().mutable_arrays:
        pytest.skip("its arrays cannot be written to")
    x, batch, time, feature = example()
    source = sl.unpack(sl.pack(sl.ones(x.dims)))
    pair = [source, VIEWS[view](source, feature)]
    assert source._zero_padded
    pair[written].copy_transpose([batch, time, *pair[written].remaining_dims([batch, time])]).raw_tensor[1, 1:] = 7
    other = pair[1 - written]
    assert set(values(sl.reduce_sum(other, axis=time))[1].flat) == {1}


def test_padding_that_grows_is_masked_again(backend):
    for change in (
        lambda time: refill(time, [2, 1]),
        lambda time: setattr(time, "dyn_size_ext", ragged([2, 1], time.size_dims[0]).dyn_size_ext),
        lambda time: time.copy_from(ragged([2, 1], time.size_dims[0])),
    ):
        _, batch, time, _ = example()
        x = sl.unpack(sl.pack(sl.ones([batch, time])))
        change(time)
        assert values(sl.reduce_sum(x, axis=time)).tolist() == [2, 1]


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32"])
@pytest.mark.parametrize("zero", [0, 0.0])
def test_filling_the_padding_with_zero_keeps_the_dtype(backend, dtype, zero):
    _, batch, time, _ = example()
    filled = fill_padding(sl.ones([batch, time], dtype=dtype), [time], zero)
    assert filled.dtype == dtype and values(filled).tolist() == [[1, 1, 1], [1, 0, 0]]


def test_numpy_does_not_count_a_negative_index_from_the_end_of_the_padding():
    x, batch, time, _ = example()
    with pytest.raises((DimError, IndexError), match="index -1"):
        sl.gather(x, indices=sl.convert_to_tensor([0, -1], dims=[batch]), axis=time)
