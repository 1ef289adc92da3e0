"""The learning rate of each epoch, and the file that records rates and scores."""
