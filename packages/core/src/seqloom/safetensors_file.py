"""Reading a ``.safetensors`` file array by array, on NumPy alone."""

import json
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import CheckpointError

_NUMPY_DTYPES = ("BOOL", "U8", "I8", "U16", "I16", "U32", "I32", "U64", "I64", "F16", "F32", "F64", "C64")


class SafetensorsFile:
    """Opening it checks the header, and raises ``safetensors.SafetensorError`` if the file does not fit that."""

    def __init__(self, path: Path) -> None:
        import safetensors

        # The library reports any file that it cannot open as missing, and does not tell where an array is.
        with path.open("rb") as stream:
            self.path, self._file = path, cast(Any, safetensors.safe_open(path, framework="numpy"))
            self._header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
            self._data_start = stream.tell()
        self.metadata: dict[str, str] = self._file.metadata() or {}
        self.names: list[str] = self._file.keys()

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of an array."""
        return tuple(self._file.get_slice(name).get_shape())

    def dtype(self, name: str) -> str:
        """The format's name for the dtype of an array, such as "F32"."""
        return str(self._file.get_slice(name).get_dtype())

    def read(self, name: str) -> NDArray[Any]:
        """An array. NumPy has no bfloat16, so that comes as float32, which loses nothing."""
        dtype = self.dtype(name)
        if dtype in _NUMPY_DTYPES:
            return np.asarray(self._file.get_tensor(name))
        if dtype != "BF16":
            raise CheckpointError(f"{self.path} holds {name!r} as {dtype}. Convert it to a dtype of 16 bits or more.")
        start, end = self._header[name]["data_offsets"]
        bits = np.fromfile(self.path, "<u2", (end - start) // 2, offset=self._data_start + start).astype("uint32")
        bits <<= 16
        return bits.view("float32").reshape(self.shape(name))
