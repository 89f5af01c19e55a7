"""The CPU back end: one fused numba kernel, compiled once and loaded without numba."""
