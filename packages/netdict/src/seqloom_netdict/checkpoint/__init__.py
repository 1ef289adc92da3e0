"""Reading TensorFlow's checkpoints with NumPy alone."""
