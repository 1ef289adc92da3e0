"""What this distribution adds to seqloom."""
