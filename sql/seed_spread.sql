-- One row per cohort, step, name and metric: the spread across seeds. Reruns and forks count once.
--   cohort, step: which runs, and when
--   name: a tensor's, or a star for the whole model
--   metric: those of `run_metrics`, and distance, which is between each two seeds
--   n_runs: how many runs count
--   mean, std, min, max: over the runs, or for distance over their pairs; std divides by n - 1
--   is_estimate: whether any of the values comes from sketches
with distances as (
    select run_a, run_b, step_a as step, name, l2, false as is_estimate
    from diffs
    where kind = 'cross_run' and role = 'weight'
    union all
    select run_a, run_b, step, '*', l2, is_estimate
    from divergence
),

samples as (
    select cohort, step, name, metric, value, is_estimate, [run] as sides
    from run_metrics
    inner join counted using (run, step)
    union all
    select a.cohort, a.step, name, 'distance', l2, is_estimate, [run_a, run_b]
    from distances
    inner join counted as a on a.run = run_a and a.step = distances.step
    inner join counted as b on b.run = run_b and b.step = distances.step and b.cohort = a.cohort
)

select
    cohort,
    step,
    name,
    metric,
    case
        when metric = 'distance' then list_unique(flatten(list(sides) filter (metric = 'distance')))::bigint
        else count(*)
    end as n_runs,
    avg(value) as mean,
    -- stddev_samp raises on NaN, and min passes over it.
    case when isfinite(mean) then stddev_samp(value) filter (isfinite(value)) else 'nan'::double end as std,
    case when isnan(max(value)) then 'nan'::double else min(value) end as "min",
    max(value) as "max",
    bool_or(is_estimate) as is_estimate
from samples
group by cohort, step, name, metric
