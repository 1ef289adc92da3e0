"""What every dataset is made of: the protocol, the classes to derive from, keys and orderings."""
