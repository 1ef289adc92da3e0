"""Parameters."""

from seqloom import Parameter, set_parameter_copy_behavior_ctx

__all__ = ["Parameter", "set_parameter_copy_behavior_ctx"]
