"""``recorded.npz``: nested dicts of arrays, as a JSON text and one flat array, which is far smaller than many."""

import json
import math
from pathlib import Path

import numpy as np

PATH = Path(__file__).resolve().with_name("recorded.npz")


def save(tree):
    values, starts = [], {}

    def place(array):
        flat = np.asarray(array, "float32").ravel()
        if flat.tobytes() not in starts:
            starts[flat.tobytes()] = len(values)
            values.extend(flat)
        return {"array": [starts[flat.tobytes()], array.shape, array.dtype.name]}

    index = json.dumps(tree, default=place).encode()
    np.savez_compressed(PATH, index=np.frombuffer(index, "uint8"), values=np.array(values, "float32"))


def load():
    with np.load(PATH) as file:
        index, values = file["index"].tobytes(), file["values"]

    def fetch(entry):
        if "array" not in entry:
            return entry
        start, shape, dtype = entry["array"]
        return values[start : start + math.prod(shape)].reshape(shape).astype(dtype)

    return json.loads(index, object_hook=fetch)
