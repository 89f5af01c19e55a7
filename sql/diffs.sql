-- One row per kind, pair of checkpoints, role and name: b minus a, exactly.
--   kind: cross_run (two runs at one step), previous or initial (one run; a is earlier), or base (a is --base)
--   run_a, step_a, run_b, step_b: the two checkpoints
--   role, name, layer, family, is_buffer, is_slice, numel: as in `tensors`
--   l1, l2, linf: norms of the difference
--   rel_l2: l2 over the norm of a
--   cosine: between a and b; NULL if either is zero
--   n_changed: how many elements differ
--   l2_a, l2_b: each side's own norm
select
    kind,
    run_a,
    step_a,
    run_b,
    step_b,
    role,
    name,
    layer_of(name) as layer,
    family_of(name) as family,
    is_buffer,
    is_slice,
    numel,
    l1,
    sqrt(sq) as l2,
    linf,
    sqrt(sq) / nullif(sqrt(sq_a), 0) as rel_l2,
    cosine_of(dot, sq_a, sq_b) as cosine,
    n_changed,
    sqrt(sq_a) as l2_a,
    sqrt(sq_b) as l2_b
from stored('diffs')
