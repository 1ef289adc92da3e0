"""A config's step functions, joined with their templates."""

from collections.abc import Callable
from typing import Any

import seqloom as sl
from seqloom.training import Step
from seqloom_engine.config.options import Options
from seqloom_engine.inputs import input_templates, make_templates


def make_step(options: Options, current_model: Callable[[], Any], *, is_forward: bool = False) -> Step:
    """The training step, which also evaluates, or the forward step. The model need not exist yet."""
    function = options.required("forward_step" if is_forward else "train_step")
    inputs = options.required("extern_data")
    outputs = options.model_outputs if is_forward else None

    def run(extern_data: sl.TensorDict) -> None:
        function(model=current_model(), extern_data=extern_data)

    return Step(
        run,
        input_templates(inputs, for_inference=is_forward),
        is_forward=is_forward,
        expected_outputs=None if outputs is None else make_templates("model_outputs", outputs),
    )
