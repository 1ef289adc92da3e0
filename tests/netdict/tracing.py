"""Running a function of ``extern_data`` through ``tf.function`` or ``torch.export``."""

import numpy as np
import pytest

import seqloom as sl
from seqloom.training.step import fill_inputs


def traced(function, inputs, arrays, lengths, has_lstm=False):
    """The tensors that ``function`` lists, as arrays. They come from a trace that has not seen this batch's sizes."""
    backend = sl.get_backend()
    lengths = {key: np.array(sizes, "int32") for key, sizes in lengths.items()}

    def flat(arrays, lengths):
        count = backend.full((), backend.shape(next(iter(arrays.values())))[0], "int32", "cpu")
        return [x.raw_tensor for x in function(fill_inputs(inputs, arrays, lengths, count))]

    def raw(values, device=None):
        return {key: sl.convert_to_tensor(array, device=device).raw_tensor for key, array in values.items()}

    if backend.name == "tensorflow":
        import tensorflow as tf

        specs = {key: tf.TensorSpec([dim.dimension for dim in inputs[key].dims], inputs[key].dtype) for key in arrays}
        sizes = {key: tf.TensorSpec([None], "int32") for key in lengths}
        trace = tf.function(flat, input_signature=[specs, sizes], autograph=False)
    elif backend.name == "torch":
        import torch

        class Flat(torch.nn.Module):
            def forward(self, arrays, lengths):
                return flat(arrays, lengths)

        # torch.export fixes the number of frames of torch's LSTM, which only the ONNX exporter undoes.
        wider = {key: x if has_lstm or key not in lengths else np.concatenate([x, x], 1) for key, x in arrays.items()}
        example = raw({key: x[:2] for key, x in wider.items()}), raw({k: x[:2] for k, x in lengths.items()}, "cpu")
        free = [
            {key: dict.fromkeys(range(x.ndim)[:2], torch.export.Dim.AUTO) for key, x in part.items()}
            for part in example
        ]
        trace = torch.export.export(Flat(), example, dynamic_shapes=free).module()
    else:
        pytest.skip("only the tracers of torch and TensorFlow are known here")
    return [backend.to_numpy(x) for x in trace(raw(arrays), raw(lengths, "cpu"))]
