"""Short runs for the test suite. Each package's tests start the fuzzers of its parsers."""

import re
import subprocess
import sys
from pathlib import Path


def python(*arguments):
    """The output of a process of its own, which the memory cap and the audit hook need."""
    root = Path(__file__).parents[2]
    result = subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, encoding="utf-8")
    return result.stdout + result.stderr


def assert_finds_nothing(target, inputs):
    output = python("-m", "tests.fuzzing", target, "--inputs", str(inputs))
    summary = re.search(r"([\d,]+) accepted, 0 findings", output)
    assert summary, output
    assert 0.1 < int(summary[1].replace(",", "")) / inputs < 0.9, "Sound and faulty inputs must both be common."
