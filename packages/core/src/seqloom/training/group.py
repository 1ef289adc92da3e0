"""Training in several processes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from seqloom.plugins import hookspec

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """How the processes of a run keep their models in step."""

    reduce_type: Literal["grad", "param", "shard"] = "grad"
    """Combine the gradients; average the parameters now and then; or combine gradients and split the parameters."""
    param_sync_step: int = 1
    """For "param": the number of updates between two averagings."""
    joint_batch: bool = True
    """Whether the ranks' batches act as one batch: normalisers and gradients are summed over the ranks.

    Otherwise each rank normalises its own losses, and the gradients are averaged.
    """
    timeout_sec: float = 1800
    """How long a rank waits for the others."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The config's other keys, which mean something to one framework only."""


class ProcessGroup:
    """The processes of a run. This class stands for a single process; a backend derives its own for several."""

    rank: int = 0
    """This process's number, from 0 on."""
    size: int = 1
    """The number of processes."""
    distribution: Distribution | None = None
    """What the group was joined with, or None for a single process."""

    def gather(self, value: T) -> list[T]:
        """The picklable ``value`` of each rank, in the order of the ranks. The engine calls this once per batch.

        It raises if another rank has died.
        """
        return [value]

    def close(self) -> None:
        """Leave the group after a run that all ranks have ended together."""


@hookspec
def seqloom_before_config() -> Callable[[], None] | None:
    """A plugin hook: a function to call before a config is run, or None.

    It is for a framework that has to join its cluster before the first tensor is made. Which backend the config wants
    is not known yet, so decide by the environment, and import the framework only inside the function.
    """
