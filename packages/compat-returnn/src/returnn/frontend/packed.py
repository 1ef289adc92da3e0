"""Storage without padding."""

from seqloom import is_packed, pack, pack_import, packed_flat_content, packed_regap, unpack

__all__ = ["is_packed", "pack", "pack_import", "packed_flat_content", "packed_regap", "unpack"]
