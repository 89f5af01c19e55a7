"""What is on disk and what the store knows in, which checkpoint is which and what has changed out."""
