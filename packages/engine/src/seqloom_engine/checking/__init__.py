"""``seqloom check``: trying a config out without writing anything."""
