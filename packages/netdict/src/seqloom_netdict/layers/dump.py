"""The layer that writes its input to a file."""

from collections.abc import Sequence
from typing import Any

import seqloom as sl
from seqloom.errors import DimError, NotTraceableError
from seqloom_netdict.axes import batch_major, batch_of, dynamic_of
from seqloom_netdict.builtin_layer import BuiltinLayer
from seqloom_netdict.registry import register_layer
from seqloom_netdict.schema import FileName


@register_layer("hdf_dump")
def hdf_dump(
    layer: BuiltinLayer,
    *sources: sl.Tensor,
    filename: FileName,
    labels: Sequence[str] | None = None,
    extend_existing_file: bool = False,
) -> sl.Tensor:
    x = sources[0]
    if len(sources) > 1 or not batch_of(x) or not dynamic_of(x):
        raise DimError(f"it needs one source that holds sequences, but got {', '.join(map(str, sources))}")

    def open_file() -> Any:
        from seqloom_datasets import SimpleHDFWriter  # Only this layer needs h5py.

        return SimpleHDFWriter(filename, x.dim, labels, len(x.dims) - 1, extend_existing_file=extend_existing_file)

    if x.backend.is_tracing():
        raise NotTraceableError(f"the layer {layer.name!r} writes a file, which a trace cannot do.")
    if (writer := layer.resource(open_file)) is not None:
        values, tags, *lengths = (
            part.backend.to_numpy(part.raw_tensor)
            for part in (
                batch_major(x),
                layer.data("seq_tag"),
                *(dim.get_size_tensor() for dim in dynamic_of(x)),
            )
        )
        writer.insert_batch(values, dict(enumerate(lengths)), tags)
    return x
