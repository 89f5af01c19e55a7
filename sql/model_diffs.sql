-- One row per kind and pair of complete checkpoints: the whole model as one vector, over the weights
-- that both have. Where a file was gone before the pair could be measured, the sketches stand in.
--   kind, run_a, step_a, run_b, step_b: as in `diffs`
--   l2, rel_l2, cosine: as in `diffs`
--   l1: NULL for an estimate
--   is_estimate: whether the row comes from sketches, with a standard error of 1.1%
with measured as (
    select
        kind, run_a, step_a, run_b, step_b,
        sum(l1) as l1, sum(sq) as sq, sum(dot) as dot, sum(sq_a) as sq_a, sum(sq_b) as sq_b
    from stored('diffs')
    where role = 'weight' and not is_buffer and not is_slice
    group by all
),

estimated as (
    select
        kind, run_a, step_a, run_b, step_b,
        pow(sketch_distance(a, b), 2) as sq,
        list_inner_product(a.sums, b.sums) as dot,
        list_inner_product(a.sums, a.sums) as sq_a,
        list_inner_product(b.sums, b.sums) as sq_b
    from stored('missing_pairs')
    inner join sketches as a on a.run = run_a and a.step = step_a
    inner join sketches as b on b.run = run_b and b.step = step_b
    anti join (from stored('pairs') where list_contains(measured, '*')) using (kind, run_a, step_a, run_b, step_b)
    where a.basis = b.basis
),

both_kinds as (
    select kind, run_a, step_a, run_b, step_b, l1, sq, dot, sq_a, sq_b, false as is_estimate
    from measured
    semi join (from stored('pairs') where list_contains(measured, '*')) using (kind, run_a, step_a, run_b, step_b)
    union all
    select kind, run_a, step_a, run_b, step_b, null, sq, dot, sq_a, sq_b, true
    from estimated
)

select
    kind,
    run_a,
    step_a,
    run_b,
    step_b,
    sqrt(sq) as l2,
    sqrt(sq) / nullif(sqrt(sq_a), 0) as rel_l2,
    cosine_of(dot, sq_a, sq_b) as cosine,
    l1,
    is_estimate
from both_kinds
where kind <> 'relative'
