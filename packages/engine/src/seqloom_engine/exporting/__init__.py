"""``seqloom export``."""
