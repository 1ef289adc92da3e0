"""``python -m seqloom_engine`` is the ``seqloom`` command, in the form that ``torchrun -m`` needs."""

from seqloom_engine.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
