"""Every derived number, one view or macro in each file. `ckptdiff.store.views` loads them."""
