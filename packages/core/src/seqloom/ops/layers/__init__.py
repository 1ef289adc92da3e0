"""The functions behind the modules of ``seqloom.nn``. None of them is public."""
