"""Checkpoints and what the store already has in, units of work out. No file is touched here."""
