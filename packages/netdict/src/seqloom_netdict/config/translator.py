"""Turning a config with a network dict into one with ``get_model`` and step functions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import seqloom as sl
from seqloom.backend import installed_backends
from seqloom.errors import ConfigError
from seqloom_netdict.config import batches
from seqloom_netdict.config.forwarding import Forwarding
from seqloom_netdict.config.options import Options, parse_options
from seqloom_netdict.config.outline import Outline, Outliner, build_network
from seqloom_netdict.config.refusals import refusals
from seqloom_netdict.config.updates import optimizer_entry
from seqloom_netdict.network import Network
from seqloom_netdict.schema import option_names, takes_keyword

_DEFAULTS = {
    "recorded_scores": ("score", "error"),
    "accum_grad_across_epochs": True,
    "gradient_clip_raw_norm": True,
    "resume_without_optimizer": True,
}


class Translator:
    """Translates one config, as often as the engine reads it."""

    options = tuple(option_names(Options))

    def __init__(self) -> None:
        self._outliner = Outliner()
        self._forwarding = Forwarding()

    def __call__(self, entries: dict[str, Any]) -> dict[str, Any]:
        datasets = _datasets(entries)
        problems = list(refusals(entries, datasets))
        with _collecting(problems):
            options = parse_options(entries)
            with _collecting(problems):
                optimizer = optimizer_entry(entries.get("optimizer"), options)
            if options.network is not None:
                outline = self._outliner(options, datasets, forwarding=entries.get("task") == "forward")
                if outline.has_side_effects and _is_distributed(entries):
                    problems.append("A layer such as hdf_dump cannot write its file from several processes.")
        if not callable(callback := entries.get("shutdown_callback")) and callback is not None:
            problems.append(f"shutdown_callback must be a function, not {callback!r:.100}.")
        if problems:
            raise ConfigError("\n".join(problems))

        result = {"batch_size": entries.get("batch_size", 1), **_DEFAULTS}
        result |= self._forwarding.defaults(entries, options, datasets.get("eval"))
        result |= {name: value for name, value in entries.items() if value is not None}
        result["batching_by_dataset"] = batches.batching_by_dataset(
            result,
            datasets,
            target=options.target,
            keys=outline.with_lengths(outline.keys),
            forward_keys=outline.with_lengths(outline.forward_keys),
            looks_across_time=outline.looks_across_time,
        )
        result |= {"backend": _backend(entries), "extern_data": outline.extern_data(), "optimizer": optimizer}
        if outline.has_side_effects:
            result["trace"] = False
        result["accum_grad_multiple_step"] = entries.get("accum_grad_multiple_step") or 1
        return entries | result | self._functions(entries, options, outline) | dict.fromkeys(batches.REPLACED)

    def _functions(
        self, entries: Mapping[str, Any], options: Options, outline: Outline
    ) -> dict[str, Callable[..., Any]]:
        def get_model(epoch: int) -> Network:
            self._forwarding.epoch = epoch
            return build_network(options, outline.templates, dry_run=bool(entries.get("dry_run")))

        def train_step(model: Network, extern_data: sl.TensorDict) -> None:
            model.train_step(extern_data, name_single_loss=bool(entries.get("calculate_exp_loss")))

        def forward_step(model: Network, extern_data: sl.TensorDict) -> None:
            if (layer := options.forward_output_layer or "output") == "output" and layer not in model.layer_names:
                raise ConfigError("The network has no layer 'output'. Name another one in forward_output_layer.")
            output = model(extern_data, layers=[layer])[layer]
            output.mark_as_default_output(shape=output.dims)

        def shutdown_callback(model: Network) -> None:
            model.close()
            if own := entries.get("shutdown_callback"):
                own(**({"model": model} if takes_keyword(own, "model") else {}))

        return {function.__name__: function for function in (get_model, train_step, forward_step, shutdown_callback)}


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
            try:
                specs[name] = eval(spec.removeprefix("config:").strip(), dict(entries))
            except (NameError, SyntaxError) as error:
                raise ConfigError(f"{name} is {spec!r}, which cannot be evaluated: {error}.") from error
    return {name: spec for name, spec in specs.items() if spec is not None}


@contextmanager
def _collecting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        problems.append(str(error))
