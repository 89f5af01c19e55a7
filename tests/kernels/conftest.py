import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session")
def triton_backend():
    """On the GPU if there is one, and in Triton's interpreter otherwise."""
    pytest.importorskip("triton")
    from ckptdiff.kernels.cuda.backend import CudaBackend

    return CudaBackend("cuda:0" if torch.cuda.is_available() else "cpu")
