"""Optimizer state: what each entry holds, and which parameter it belongs to."""
