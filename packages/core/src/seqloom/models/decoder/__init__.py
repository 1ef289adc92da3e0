"""Models that predict a sequence label by label."""
