"""What to use in place of the names of ``returnn.frontend`` that seqloom does not have."""

import opcode
import sys
from collections.abc import Iterable

from seqloom.errors import did_you_mean

_INSTEAD = {
    "_backend": "seqloom.backend, which has the contract and get_backend",
    "_numpy_backend": 'rf.select_backend("numpy")',
    "_packed_backend": "rf.pack and rf.is_packed",
    "_cache": "functools.lru_cache",
    "_apply_rope _apply_rope_real": "rf.RotaryPosSelfAttention, or seqloom.ops.positions.rotate_by_position",
    "_rel_pos_enc_shift": "seqloom.ops.positions.distances_to_keys",
    "_att_dropout_broadcast_default": "seqloom.switches.get_switches().att_dropout_broadcast",
    "batch_norm_distributed_default": "seqloom.switches.get_switches().batch_norm_distributed",
    "use_mask_default": "seqloom.switches.get_switches().masked_ops",
    "AmpPolicy amp_cast_compute amp_cast_float32 get_amp_policy set_amp_policy_ctx": "the same name in rf.amp",
    "set_amp_policy": "rf.amp.set_amp_policy_ctx, or the option torch_amp",
    "WeightDropout": "rf.weight_dropout",
    "WeightNoise": "rf.weight_noise",
    "assert_": "an assert statement on raw_tensor",
    "calc_conv_out_length": "rf.make_conv_out_spatial_dims",
    "calc_transposed_conv_out_length make_transposed_conv_out_spatial_dims": "the dims that rf.transposed_conv returns",
    "checkpoint": "the options load and preload_from_files, or the command `seqloom convert`",
    "const container math_ parametrizations piecewise_linear stepwise_scheduler": "its names directly from rf",
    "expand_make_non_empty": "the ops as they are: all of them take empty dims",
    "get_run_ctx_step": "rf.get_run_ctx().step",
    "is_backend_raw_tensor_dim_tag_independent": "True, which holds on every backend",
    "hooks": "Module.register_forward_hook",
    "linspace_over_dim": "rf.range_over_dim with a float dtype",
    "masked_fraction_of_shape": "rf.num_elements_of_shape, with and without use_mask",
    "scatter_count": "rf.scatter of ones",
    "select_backend_returnn_layers_tf": 'rf.select_backend("tensorflow")',
    "slice_update": "rf.where on rf.range_over_dim, or Parameter.assign_key",
    "stop_gradient_scope": "rf.stop_gradient on the results",
}
_ADVICE = {name: f" Use {instead}." for names, instead in _INSTEAD.items() for name in names.split()}


class MissingSubmodules:
    """The last of Python's module finders. It finds nothing, but explains the submodules that have a replacement."""

    @staticmethod
    def find_spec(path: str, *_: object) -> None:
        package, _dot, name = path.rpartition(".")
        if package == __package__ and name in _ADVICE:
            raise ModuleNotFoundError(f"seqloom's {package} has no {name!r}.{_ADVICE[name]}", name=path)


def missing_name(module: str, name: str, known: Iterable[str]) -> Exception:
    """The error for a module's ``__getattr__`` to raise."""
    message = f"seqloom's {module} has no {name!r}.{_ADVICE.get(name) or did_you_mean(name, known)}"
    # In `from module import name`, Python would replace an AttributeError by its own message.
    caller = sys._getframe(2)
    importing = caller.f_code.co_code[caller.f_lasti] == opcode.opmap["IMPORT_FROM"]
    return ImportError(message) if importing else AttributeError(message)
