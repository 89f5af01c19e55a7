-- One row per run. Runs with one architecture and one config, but for what is incidental, are a cohort,
-- named by the settings that tell it from the others.
with models as (
    select run, arg_max(architecture, step) as architecture
    from checkpoints
    group by run
),

settings as (
    select run, key, value
    from configs
    where key not in (select key from configs where is_incidental(run, key, value))
),

telling as (
    select key, count(*) < (select count(*) from models) as is_partial
    from settings
    group by key
    having count(distinct value) > 1 or is_partial
),

described as (
    select
        models.run,
        models.architecture,
        list(key || '=' || value order by is_partial, length(key), key) filter (key is not null) as parts
    from models
    left join (select run, key, value, is_partial from settings inner join telling using (key)) using (run)
    group by all
),

named as (
    select run, architecture, parts, coalesce(array_to_string(parts[1:3], ' '), 'all') as name
    from described
)

select
    run,
    case
        when count(distinct (architecture, parts)) over (partition by name) = 1 then name
        else name || ' #' || dense_rank() over (partition by name order by architecture, parts)
    end as cohort
from named
