"""Models that map a whole sequence to another."""
