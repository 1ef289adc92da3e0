"""Mixed precision."""

from seqloom.amp import AmpPolicy, amp_cast_compute, amp_cast_float32, get_amp_policy, set_amp_policy_ctx

__all__ = ["AmpPolicy", "amp_cast_compute", "amp_cast_float32", "get_amp_policy", "set_amp_policy_ctx"]
