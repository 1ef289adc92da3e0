"""How to call each public op and module, for the tests that every one of them has to pass.

Each file of this package adds to the registry with ``case`` and ``exempt``::

    case("softmax", lambda d: sl.softmax(d.x, axis=d.time), lambda s: softmax(s.x, 0))
    case("Linear", lambda d, linear: linear(d.x), build=lambda: sl.Linear(FEATURE, CLASSES))
    exempt("It takes no tensor.", "set_random_seed get_backend")

``d`` is an ``Inputs``. The call returns a tensor, or any nesting of them; dims and other leaves are ignored. The axes
of results are matched by the names of their dims, so give the dims that a case makes names of their own.
The optional third argument gives the same results for one sequence ``s``, with their axes in order.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

CASES = {}
EXEMPTIONS = {}


@dataclass(frozen=True)
class Case:
    names: tuple[str, ...]
    """The public names that it covers, such as "gather" or "audio.specaugment"."""
    call: Callable
    expected: Callable | None = None
    """Computes the results with NumPy, from one sequence's fields, or for ``whole_batch`` from a list of them."""
    build: Callable | None = None
    """Makes the module that ``call`` gets as its second argument. Its parameters' gradients are checked too."""
    min_length: int = 0
    """For a result that has no meaning on shorter sequences."""
    whole_batch: bool = False
    """The result mixes the sequences, so it is compared between paddings and not with each sequence alone."""
    gradients: bool = True
    untraceable: str | None = None
    """Why it cannot be traced with unknown sizes."""

    def prepare(self):
        """The function from ``Inputs`` to a list of tensors, and the module if there is one."""
        built = () if self.build is None else (self.build(),)
        return (lambda inputs: _tensors_in(self.call(inputs, *built))), *(built or [None])


def _tensors_in(result):
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    if isinstance(result, list | tuple):
        return [tensor for part in result for tensor in _tensors_in(part)]
    return [result] if hasattr(result, "sparse_dim") else []


def case(title, call, expected=None, **options):
    """Register a call. The title is the names that it covers, maybe followed by a remark: "pad: reflect"."""
    assert title not in CASES, f"the case {title!r} is registered twice"
    CASES[title] = Case(tuple(title.partition(":")[0].split()), call, expected, **options)


def exempt(reason, names):
    """Say why some names need no case. That of a submodule stands for everything in it."""
    EXEMPTIONS.update(dict.fromkeys(names.split(), reason))


for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
