"""The registry's cases, traced as a compiled step is, packed and with filler rows, on another batch than the sample."""

import pytest
import torch

import seqloom as sl
from seqloom.errors import NotTraceableError
from seqloom_torch.training.compiling import tracer
from seqloom_torch.training.compiling.backend import tracing
from tests.core.registry import CASES
from tests.core.registry.inputs import FIELDS, FLOATS, LENGTHS, Inputs, Storage, draw_sequences, to_backend
from tests.core.test_padding_invariance import _objective

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("title", [title for title, case in CASES.items() if not case.untraceable])
def test_a_trace_gives_the_eager_values_and_gradients(title):
    sl.select_backend("torch")
    case, storage = CASES[title], Storage(junk=50.0, pack=tuple(FIELDS))
    (call, module), sequences = case.prepare(), draw_sequences(case.min_length)
    for parameter in module.parameters() if module else ():
        parameter.trainable = False

    def flat(batch):
        raws = to_backend(storage.arrays(batch))
        sizes = [len(batch), *(int(raws[name].max()) for name in LENGTHS)]
        fields = [raws[name].requires_grad_(name in FLOATS) for name in FIELDS]
        return tracer.Inputs(sizes, [raws[name] for name in LENGTHS], fields)

    def run(inputs):
        raws = dict(zip([*LENGTHS, *FIELDS], [*inputs.on_host, *inputs.others], strict=True))
        with sl.switches_ctx(packing=True):
            results = [sl.cast(result, "float32") for result in call(Inputs(raws, storage))]
        total, floats = _objective(results).raw_tensor, [raws[name] for name in FLOATS]
        differentiable = case.gradients and total.requires_grad
        return [total.detach(), *(torch.autograd.grad(total, floats, allow_unused=True) if differentiable else ())]

    places = {name: place for place, name in enumerate(LENGTHS, 1)}
    axes = [[0] for _ in LENGTHS] + [[0, *map(places.get, field.axes)] for field in FIELDS.values()]
    other = flat([*sequences[::-1], sequences[0]])
    for sample in (flat(sequences), other):  # A batch for which the first trace does not hold gets its own.
        recorder = tracer.Tracer(sample, torch.device("cpu"))
        try:
            with tracing(sl.get_backend(), recorder, rounds=True):
                trace = recorder.trace(run, axes)
        except NotTraceableError as error:
            pytest.skip(str(error))
        sizes, arrays = trace.parts.host(*other.sizes, *other.on_host)
        if trace.holds_for(sizes):
            break
    with torch.no_grad():
        actual = trace.parts.device(*arrays, *other.others)
    torch.testing.assert_close(list(actual), run(other), rtol=1e-3, atol=1e-4)
