"""The contract between the engine and a backend's trainer, and what all trainers share.

The engine owns the epoch loop, the data, the schedules and the names of files. A :class:`Trainer` owns everything that
needs a framework. Later releases add methods and fields, always with defaults, and fields at the end.
"""

from seqloom.training.checkpoint import Checkpoint, DamagedFileError, Progress, read_safetensors, write_safetensors
from seqloom.training.compilation import Compilation
from seqloom.training.export import Arrays, Exporter, ExportError, FlatStep, Port
from seqloom.training.group import Distribution, ProcessGroup
from seqloom.training.inference import InferenceTrainer as InferenceTrainer  # For the engine.
from seqloom.training.optimizer import OptimizerSpec, UpdateRule
from seqloom.training.outputs import Outputs
from seqloom.training.scores import Scores, objective
from seqloom.training.step import Feed, Step, StepInfo
from seqloom.training.trainer import Trainer, TrainerOptions
from seqloom.training.weights import Weight

__all__ = [
    "Arrays",
    "Checkpoint",
    "Compilation",
    "DamagedFileError",
    "Distribution",
    "ExportError",
    "Exporter",
    "Feed",
    "FlatStep",
    "OptimizerSpec",
    "Outputs",
    "Port",
    "ProcessGroup",
    "Progress",
    "Scores",
    "Step",
    "StepInfo",
    "Trainer",
    "TrainerOptions",
    "UpdateRule",
    "Weight",
    "objective",
    "read_safetensors",
    "write_safetensors",
]
