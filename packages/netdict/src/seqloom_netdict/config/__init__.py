"""From a config with a network dict to the options of the engine."""
