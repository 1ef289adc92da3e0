"""Things to look at: log lines, the progress bar, TensorBoard logs, plots and the model's structure."""
