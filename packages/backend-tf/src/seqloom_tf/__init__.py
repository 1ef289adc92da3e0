"""The TensorFlow backend of seqloom."""
