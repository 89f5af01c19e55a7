"""Two checkpoints, with no store."""
