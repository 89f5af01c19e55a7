-- One row per run.
--   run: the folder that holds its checkpoints, relative to the root that was scanned
--   cohort: runs that differ only in seed; from --cohort or --labels, or else from the configs
--   seed: from the labels, the config, or the run's name
--   n_checkpoints, first_step, last_step: what has been scanned of it
with spans as (
    select run, count(*) as n_checkpoints, min(step) as first_step, max(step) as last_step
    from scanned
    group by run
),

labelled as (
    select run, any_value(value) filter (key = 'cohort') as cohort, any_value(value) filter (key = 'seed') as seed
    from stored('labels')
    group by run
),

configured as (
    select run, arg_min(value, (length(key), key)) as seed
    from configs
    where
        regexp_matches(lower(key), '(^|\.)((random|manual|rng|global|torch)_)?seed(_everything)?$')
        and try_cast(value as bigint) is not null
    group by run
)

select
    run,
    coalesce(labelled.cohort, default_cohorts.cohort) as cohort,
    try_cast(coalesce(labelled.seed, configured.seed, regexp_extract(lower(run), 'seed[-_=]?(\d+)', 1)) as bigint) as seed,
    n_checkpoints,
    first_step,
    last_step
from spans
inner join default_cohorts using (run)
left join labelled using (run)
left join configured using (run)
