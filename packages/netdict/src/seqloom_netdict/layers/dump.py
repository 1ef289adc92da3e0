"""The layer that writes its input to a file."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

import seqloom as sl
from seqloom.errors import ConfigError, DimError, NotTraceableError
from seqloom_netdict.axes import batch_of, dynamic_of
from seqloom_netdict.layer import Layer
from seqloom_netdict.registry import register_layer


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ConfigError("it must be a path")
    return str(os.fspath(value))


@register_layer("hdf_dump")
def hdf_dump(
    layer: Layer,
    *sources: sl.Tensor,
    filename: Annotated[str, _path],
    labels: Sequence[str] | None = None,
    extend_existing_file: bool = False,
) -> sl.Tensor:
    x = sources[0]
    if len(sources) > 1 or not batch_of(x) or not dynamic_of(x):
        raise DimError(f"it needs one source that holds sequences, but got {', '.join(map(str, sources))}")

    def open_file() -> Any:
        from seqloom_datasets import SimpleHDFWriter

        return SimpleHDFWriter(filename, x.dim, labels, len(x.dims) - 1, extend_existing_file=extend_existing_file)

    if x.backend.is_tracing():
        raise NotTraceableError(f"the layer {layer.name!r} writes a file, which a trace cannot do.")
    if (writer := layer.resource(open_file)) is not None:
        first = batch_of(x) + dynamic_of(x)
        values, tags, *lengths = (
            part.backend.to_numpy(part.raw_tensor)
            for part in (
                x.copy_transpose(first + x.remaining_dims(first)),
                layer.data("seq_tag"),
                *(dim.get_size_tensor() for dim in dynamic_of(x)),
            )
        )
        writer.insert_batch(values, dict(enumerate(lengths)), tags)
    return x
