"""Convolution and pooling. A window sees nothing of the padding, and its place does not depend on the batch."""
