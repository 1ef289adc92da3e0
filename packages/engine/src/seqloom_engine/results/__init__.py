"""What becomes of a model's outputs: files of hypotheses or arrays, and scores."""
