"""What to use in place of the names of RETURNN that seqloom does not have."""

from collections.abc import Iterable

from seqloom.errors import did_you_mean

NO_TENSORFLOW_CODE = (
    "seqloom runs network dicts without TensorFlow code of RETURNN's or of the config's own. "
    "Remove that import, and the functions and layers that need it."
)

_IN_THE_FRONTEND = {
    "_backend": "seqloom.backend, which has the contract and get_backend",
    "_numpy_backend": 'rf.select_backend("numpy")',
    "_packed_backend": "rf.pack and rf.is_packed",
    "_cache": "functools.lru_cache",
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
    # In RETURNN these are modules as well as functions.
    "build_from_dict cond conv dropout gradient label_smoothing matmul reduce": "its names directly from rf",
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
_ADVICE = {
    **{
        f"returnn.frontend.{name}": f"Use {instead}."
        for names, instead in _IN_THE_FRONTEND.items()
        for name in names.split()
    },
    "returnn.datasets.sprint": "Dump RASR's features to HDF files with RETURNN, and use HDFDataset.",
    "returnn.datasets.util.hdf": "That path is from a fork of RETURNN. Use returnn.datasets.hdf.",
    "returnn.sprint": "seqloom has no interface to RASR.",
    "returnn.torch.context": "That module is from a fork of RETURNN. Use returnn.frontend.get_run_ctx.",
    "returnn.torch.frontend._backend": "Use returnn.torch.frontend.TorchBackend.",
    "returnn.torch.util.rope": "Use rf.RotaryPosSelfAttention.",
}


class MissingModules:
    """The last of Python's module finders. It finds nothing, but says what to do without a module of RETURNN's.

    Python also asks it for a name that ``from package import name`` does not find.
    """

    @staticmethod
    def find_spec(path: str, *_: object) -> None:
        if advice := NO_TENSORFLOW_CODE if path.startswith("returnn.tf.") else _ADVICE.get(path):
            # With `name` set, `from package import name` would replace this message by its own.
            raise ModuleNotFoundError(f"seqloom has no {path}. {advice}")


def missing_attribute(module: str, name: str, known: Iterable[str]) -> AttributeError:
    """The error for a module's ``__getattr__`` to raise."""
    advice = _ADVICE.get(f"{module}.{name}")
    return AttributeError(f"seqloom has no {module}.{name}.{f' {advice}' if advice else did_you_mean(name, known)}")
