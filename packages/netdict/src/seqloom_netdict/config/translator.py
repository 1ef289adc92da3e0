"""Turning a config with a network dict into one with ``get_model`` and step functions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import seqloom as sl
from seqloom.backend import installed_backends, select_backend_ctx
from seqloom.errors import ConfigError
from seqloom_netdict.config import batches
from seqloom_netdict.config.forwarding import Forwarding
from seqloom_netdict.config.inputs import declared_inputs
from seqloom_netdict.config.refusals import refusals
from seqloom_netdict.config.updates import optimizer_entry
from seqloom_netdict.network import Network

_DEFAULTS = {
    "recorded_scores": ("score", "error"),
    "accum_grad_across_epochs": True,
    "gradient_clip_raw_norm": True,
    "resume_without_optimizer": True,
}
_OTHER_OPTIONS = (
    *("adam", "nadam", "momentum", "optimizer_epsilon", "use_tensorflow"),
    *("epoch", "forward_batch_size", "forward_override_hdf_output", "output_file"),
)
_MODEL_OPTIONS = (
    *("network", "extern_data", "num_inputs", "num_outputs", "default_input", "target"),
    *("behavior_version", "mask_padding", "forward_output_layer"),
)


@dataclass(frozen=True)
class _Outline:
    """What the engine has to know of a network before it builds it."""

    templates: sl.TensorDict
    keys: set[str]
    forward_keys: set[str]
    looks_across_time: bool
    has_side_effects: bool

    def with_lengths(self, keys: set[str]) -> list[str]:
        return [key for key in sorted(keys) if any(dim.is_dynamic() for dim in self.templates[key].dims[1:2])]

    def extern_data(self) -> dict[str, sl.Tensor]:
        """The inputs in use. A dataset need not have the others, and one to forward need not have the targets."""
        used = {
            key: x.copy_template() for key, x in self.templates.data.items() if key in self.keys | self.forward_keys
        }
        for key, template in used.items():
            template.available_for_inference = key in self.forward_keys
        return used


class Translator:
    """Translates one config, as often as the engine reads it."""

    options = (*_MODEL_OPTIONS, *_OTHER_OPTIONS)

    def __init__(self) -> None:
        self._outline: _Outline | None = None
        self._outlined: list[Any] = []
        self._forwarding = Forwarding()

    def __call__(self, entries: dict[str, Any]) -> dict[str, Any]:
        datasets = _datasets(entries)
        problems = list(refusals(entries, datasets))
        with _collecting(problems):
            optimizer = optimizer_entry(entries)
        if entries.get("network") is not None:
            with _collecting(problems):
                outline = self._current_outline(entries, datasets)
                if outline.has_side_effects and _is_distributed(entries):
                    problems.append("A layer such as hdf_dump cannot write its file from several processes.")
        if problems:
            raise ConfigError("\n".join(problems))

        options = {"batch_size": entries.get("batch_size", 1), **_DEFAULTS}
        options |= self._forwarding.options(entries, datasets.get("eval"))
        options |= {name: value for name, value in entries.items() if value is not None}
        options["batching_by_dataset"] = batches.batching_by_dataset(
            options,
            datasets,
            keys=outline.with_lengths(outline.keys),
            forward_keys=outline.with_lengths(outline.forward_keys),
            looks_across_time=outline.looks_across_time,
        )
        options |= {"backend": _backend(entries), "extern_data": outline.extern_data(), "optimizer": optimizer}
        if outline.has_side_effects:
            options["trace"] = False
        options["accum_grad_multiple_step"] = entries.get("accum_grad_multiple_step") or 1
        return entries | options | self._functions(entries, outline) | dict.fromkeys(batches.REPLACED)

    def _current_outline(self, entries: Mapping[str, Any], datasets: Mapping[str, Any]) -> _Outline:
        """It is kept while the config is the same, so that the model and the steps have the same dims."""
        values = _flattened([entries.get(name) for name in _MODEL_OPTIONS])
        if self._outline is None or not all(map(_is_same, values, self._outlined)):
            templates = declared_inputs(entries, datasets)
            # A fault in the network should show before a framework is imported.
            with select_backend_ctx("numpy"), sl.set_default_device_ctx("cpu"):
                network = _build({**entries, "dry_run": True}, templates)
            has_output = entries.get("forward_output_layer") or "output" in network.layer_names
            forward_keys = network.data_keys([_output_layer(entries)]) if has_output else set()
            keys = network.data_keys()
            self._outline = _Outline(templates, keys, forward_keys, network.looks_across_time, network.has_side_effects)
            self._outlined = values
        return self._outline

    def _functions(self, entries: Mapping[str, Any], outline: _Outline) -> dict[str, Callable[..., Any]]:
        def get_model(epoch: int) -> Network:
            self._forwarding.epoch = epoch
            return _build(entries, outline.templates)

        def train_step(model: Network, extern_data: sl.TensorDict) -> None:
            model.train_step(extern_data, name_single_loss=bool(entries.get("calculate_exp_loss")))

        def forward_step(model: Network, extern_data: sl.TensorDict) -> None:
            if (layer := _output_layer(entries)) == "output" and layer not in model.layer_names:
                raise ConfigError("The network has no layer 'output'. Name another one in forward_output_layer.")
            output = model(extern_data, layers=[layer])[layer]
            output.mark_as_default_output(shape=output.dims)

        def shutdown_callback(model: Network) -> None:
            model.close()
            if own := entries.get("shutdown_callback"):
                own(model=model)

        return {function.__name__: function for function in (get_model, train_step, forward_step, shutdown_callback)}


def _build(entries: Mapping[str, Any], templates: sl.TensorDict) -> Network:
    return Network(
        entries["network"],
        templates,
        behavior_version=entries.get("behavior_version") or 0,
        mask_padding=bool(entries.get("mask_padding")),
        outputs=[entries["forward_output_layer"]] if entries.get("forward_output_layer") else [],
        default_input=entries.get("default_input") or "data",
        default_target=entries.get("target") or "classes",
        dry_run=bool(entries.get("dry_run")),
    )


def _output_layer(entries: Mapping[str, Any]) -> str:
    return str(entries.get("forward_output_layer") or "output")


def _is_distributed(entries: Mapping[str, Any]) -> bool:
    return any(entries.get(name) not in (None, False) for name in ("distributed", "torch_distributed"))


def _backend(entries: Mapping[str, Any]) -> str | None:
    """None leaves the choice to the engine."""
    if entries.get("backend") not in (None, "tensorflow-net-dict"):
        return str(entries["backend"])
    return "tensorflow" if "tensorflow" in installed_backends() else None


def _datasets(entries: Mapping[str, Any]) -> dict[str, Any]:
    """The specs of the datasets, by name."""
    named = entries.get("eval_datasets")
    specs = {name: entries.get(name) for name in ("train", "dev", "eval")} | (named if isinstance(named, dict) else {})
    for name, spec in specs.items():
        if isinstance(spec, str) and spec.startswith("config:"):
            specs[name] = eval(spec.removeprefix("config:"), dict(entries))
    return {name: spec for name, spec in specs.items() if spec is not None}


def _flattened(values: list[Any]) -> list[Any]:
    """All that nested dicts and lists hold now, with their lengths in their place. One may even hold itself."""
    seen = set()
    for place, value in enumerate(values):
        if isinstance(value, dict | list):
            values[place] = len(value)
            if id(value) not in seen:
                seen.add(id(value))
                values += [*value, *value.values()] if isinstance(value, dict) else value
    return values


def _is_same(new: Any, old: Any) -> bool:
    return new is old or (isinstance(new, int | float | str) and type(new) is type(old) and new == old)


@contextmanager
def _collecting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        problems.append(str(error))
