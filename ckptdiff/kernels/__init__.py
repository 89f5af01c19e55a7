"""Chunks of tensors in, totals out: numba on the CPU, Triton on CUDA, and a float64 reference."""
