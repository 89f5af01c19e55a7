"""A small study that is really trained, for `ckptdiff demo`."""
