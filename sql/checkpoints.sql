-- One row per run and step: every checkpoint that was ever scanned, also after its files are gone.
--   run, step: which checkpoint
--   path: where it was last seen
--   layout: how its trainer laid it out
--   bytes: the size of its files
--   lr: the largest learning rate among its parameter groups
--   loss: the loss that the trainer kept with it
--   optimizer_step: the optimizer's own count of steps
--   digest: of its weights; equal digests mean equal bits. NULL unless complete
--   complete: false if it was only scanned with --only
--   architecture: a digest of its weights' names and shapes
select
    run,
    step,
    path,
    layout,
    bytes,
    lr,
    loss,
    optimizer_step,
    digest,
    list_contains(measured, '*') as complete,
    architecture
from stored('checkpoints')
where not starts_with(run, 'base:')
