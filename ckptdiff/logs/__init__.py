"""A run's log and config files to metrics and settings."""
