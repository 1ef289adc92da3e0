"""From the sequences of an epoch to padded batches."""
