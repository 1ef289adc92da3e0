"""The conformance suite. Each method of the backend contract has a test of its name, with NumPy as the reference."""
