"""Gradient statistics from a live training loop. Observing changes nothing in the training."""

from ckptdiff.probes.branch import branch_gradients
from ckptdiff.probes.per_sample import per_sample_gradients, save_gradients_json
from ckptdiff.probes.scalars import log_scalars
from ckptdiff.probes.snr import GradSNR

__all__ = ["GradSNR", "branch_gradients", "log_scalars", "per_sample_gradients", "save_gradients_json"]
