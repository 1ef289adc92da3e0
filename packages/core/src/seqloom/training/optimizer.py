"""How gradients become an update: a config's ``optimizer`` entry, its weight-decay rule, and clipping."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import seqloom as sl
from seqloom.errors import ConfigError
from seqloom.training.weights import Weight

DEFAULT_NO_DECAY = ("torch.nn.LayerNorm", "torch.nn.Embedding")


@dataclass(frozen=True, kw_only=True)
class OptimizerSpec:
    """A config's ``optimizer`` entry, taken apart. Names, keywords and defaults are those of ``torch.optim``."""

    kind: Any
    """A name, a dotted path, or an object of the framework: a class, a function that gives one, or an optimizer."""
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """The optimizer's own arguments."""
    base_rate: float = 1.0
    """The option ``learning_rate``, for optimizers that want a rate when they are made."""
    no_decay_modules: Sequence[type | str] = DEFAULT_NO_DECAY
    """The entry's ``weight_decay_modules_blacklist``."""
    include_check: Callable[..., bool | None] | None = None
    """Its ``weight_decay_custom_include_check``."""
    custom_groups: Callable[..., Any] | None = None
    """Its ``param_groups_custom``."""

    @classmethod
    def parse(cls, entry: Any, base_rate: float = 1.0) -> "OptimizerSpec":
        """From the config's entry: a dict with a "class", or only a ``kind``."""
        if not isinstance(entry, Mapping):
            return cls(kind=entry, base_rate=base_rate)
        keywords = dict(entry)
        if "class" not in keywords:
            raise ConfigError('optimizer needs a "class", as in optimizer = {"class": "adamw"}.')
        if misplaced := {"lr", "learning_rate"} & set(keywords):
            raise ConfigError(f"optimizer must not have {min(misplaced)!r}. Set the option learning_rate instead.")
        if "epsilon" in keywords:
            keywords["eps"] = keywords.pop("epsilon")
        no_decay = keywords.pop("weight_decay_modules_blacklist", None)
        return cls(
            kind=keywords.pop("class"),
            no_decay_modules=DEFAULT_NO_DECAY if no_decay is None else no_decay,
            include_check=keywords.pop("weight_decay_custom_include_check", None),
            custom_groups=keywords.pop("param_groups_custom", None),
            keywords=keywords,
            base_rate=base_rate,
        )

    @property
    def name(self) -> str:
        """The class's name in lower case, such as "adamw", however the config gave it."""
        name = self.kind if isinstance(self.kind, str) else getattr(self.kind, "__name__", type(self.kind).__name__)
        return name.rpartition(".")[2].lower()

    def decayed(self, weights: Iterable[Weight]) -> set[str] | None:
        """The first names of those ``weights`` that get ``weight_decay``; the others get none.

        None if the config sets no decay other than 0: the optimizer's own default, or that 0, then holds for all.
        """
        if not self.keywords.get("weight_decay"):
            return None
        exempt = module_classes(self.no_decay_modules)
        return {w.name for w in weights if w.name == w.first_name and self._decays(w, exempt)}

    def _decays(self, weight: Weight, exempt: tuple[type, ...]) -> bool:
        attribute = weight.name.rpartition(".")[2]
        if self.include_check is not None:
            verdict = self.include_check(
                module=weight.owner,
                rf_module=weight.owner if isinstance(weight.owner, sl.Module) else None,
                full_param_name=attribute,
                param=weight.value.raw_tensor if isinstance(weight.value, sl.Parameter) else weight.value,
            )
            if verdict is not None:
                return verdict
        return not attribute.endswith("bias") and not isinstance(weight.owner, exempt)


@dataclass(frozen=True, kw_only=True)
class UpdateRule:
    """What an update does with the summed gradients, in the order of the fields. 0 turns a stage off."""

    gradient_noise: float = 0
    """The standard deviation of added normal noise, which is cut at twice that."""
    gradient_clip: float = 0
    """A limit for the magnitude of each value."""
    gradient_clip_norm: float = 0
    """A limit for the L2 norm of each parameter's gradient."""
    log_grad_norm: float = 0
    """The order of the joint norm that ``Trainer.update`` returns."""
    gradient_clip_global_norm: float = 0
    """Scale by ``min(1, limit / (norm + 1e-6))``, with the joint L2 norm."""
    gradient_clip_raw_norm: bool = False
    """Take that norm before the other stages and, in a single process, of the update's last batch alone."""
    gradient_nan_inf_filter: bool = False
    """Put 0 for each value that is not finite by now. Clipping by a norm has spread one over all that it covers."""
    skip_nonfinite: bool = False
    """Leave weights and optimizer alone if the norm is not finite, and return it in any case."""
    optimizer: OptimizerSpec
    """What turns the gradients into a change of the weights."""

    @property
    def norm_order(self) -> float:
        """The order of the norm that ``Trainer.update`` has to return, or 0 for none."""
        return self.log_grad_norm or (2 if self.skip_nonfinite else 0)


def module_classes(entries: Iterable[type | str]) -> tuple[type, ...]:
    """The classes among ``entries``, and those named by strings such as "sl.Embedding" or "torch.nn.LayerNorm"."""
    classes = []
    for entry in entries:
        if not isinstance(entry, str):
            classes.append(entry)
            continue
        package, *path = entry.split(".")
        root = sl if package in ("sl", "rf") else sys.modules.get(package)
        if root is None and path:
            continue  # A package that was never imported has made none of the model's modules.
        found = functools.reduce(lambda owner, name: getattr(owner, name, None), path, root)
        if not isinstance(found, type):
            raise ConfigError(f'weight_decay_modules_blacklist has {entry!r}, which is no class like "sl.Embedding".')
        classes.append(found)
    return tuple(classes)
