"""The CUDA back end: Triton kernels fed from pinned buffers."""
