import pytest

from tests.fuzzing.quick import assert_finds_nothing, python

FAULTY = """
import types
from seqloom.errors import DataError
from tests.fuzzing.guard import fuzz

def refuse():
    raise DataError("as it should")

def hang():
    while True:
        pass

inputs = iter([dict, refuse, hang, lambda: eval("1"), lambda: [][0]])
target = types.SimpleNamespace(make=lambda rng: next(inputs), check=lambda parse: parse())
for report in fuzz(target, 0, range(5), cpu_seconds=0.2).findings.values():
    print(report.splitlines()[-1])
"""


@pytest.mark.parametrize("target", ["literals", "specs"])
def test_the_fuzzer_finds_nothing(target):
    assert_finds_nothing(target, 1500)


def test_the_guard_finds_a_hang_code_that_is_run_and_a_foreign_exception():
    assert python("-c", FAULTY).splitlines() == [
        "Violation('it hangs')",
        "Violation('it runs code: exec')",
        "IndexError('list index out of range')",
    ]
