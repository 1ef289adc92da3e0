"""Translates ``behavior_version`` and the ``rf_*`` options into seqloom's switches."""

import functools
from typing import Any

from returnn._behavior import BehaviorVersion, choice
from returnn.config import Config, get_global_config, parsed_value
from seqloom.switches import MASKING_OPS, Switches

_SINCE = {
    # switch: the version that turns it on, and the option that overrides that
    "decoder_ties_embedding": (20, None),
    "pad_each_sequence": (21, None),
    "strict_tensor_bool": (22, None),
    "consistent_same_padding": (24, "rf_use_consistent_same_padding"),
    "scatter_masking": (25, "rf_scatter_use_fixed_masking"),
    "module_output_keeps_dtype": (27, "rf_module_output_keep_dtype"),
    "specaugment_masks_per_sequence": (28, "rf_specaugment_num_masks_per_seq"),
    "conformer_norm_masking": (29, "rf_conformer_conv_norm_use_mask"),
    "moments_in_float32": (32, "rf_moments_float32"),
    "moments_unmasked_mean": (34, "rf_moments_use_fixed_masking"),
}
OPTIONS = (
    "behavior_version",
    "packing",
    "rf_dropout_broadcast",
    "rf_att_dropout_broadcast",
    "rf_batch_norm_distributed",
    "rf_use_mask",
    *(f"rf_use_mask_{op}" for op in sorted(MASKING_OPS)),
    *(option for _, option in _SINCE.values() if option),
)
_OPTION_SET = set(OPTIONS)
_NO_CONFIG = Config()


def current_switches() -> Switches:
    """The switches for the global config as it is now. Ops call this, and a config's globals may change at any time."""
    config = get_global_config(raise_exception=False) or _NO_CONFIG
    given: tuple[tuple[str, Any], ...] = ()
    for name in OPTIONS if config.dict else config.typed_dict.keys() & _OPTION_SET:
        value = parsed_value(config, name) if config.dict else config.typed_dict[name]
        # RETURNN has no option `packing`, so a config may keep anything of its own under that name.
        if name != "packing" or isinstance(value, bool | str):
            given += ((name, value),)
    return _translate(choice.fixed, choice.minimum, given)


@functools.cache
def _translate(_fixed: int | None, _minimum: int, given: tuple[tuple[str, Any], ...]) -> Switches:
    """The first two arguments only key the cache, since the version depends on them."""
    version = BehaviorVersion.get()
    options = {name: value for name, value in given if value is not None}
    masking = options.get("rf_use_mask", version >= 23)
    by_version: dict[str, Any] = {
        switch: bool(options.get(option or "", version >= since)) for switch, (since, option) in _SINCE.items()
    }
    return Switches(
        packing=options.get("packing", "auto"),
        dropout_broadcast=bool(options.get("rf_dropout_broadcast", True)),
        att_dropout_broadcast=bool(
            options.get("rf_att_dropout_broadcast", options.get("rf_dropout_broadcast", version < 19))
        ),
        batch_norm_distributed=bool(options.get("rf_batch_norm_distributed")),
        masked_ops=frozenset(op for op in MASKING_OPS if options.get(f"rf_use_mask_{op}", masking)),
        **by_version,
    )
