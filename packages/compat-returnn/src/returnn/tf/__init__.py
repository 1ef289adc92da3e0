"""Of RETURNN's TensorFlow code, only the dims that configs with a network dict import."""
