"""Functions on tensors. Each checks its arguments, deals with padding, and calls the backend on raw arrays."""
