-- One row per pair of runs and config key whose values differ.
--   run_a, run_b, key: run_a sorts before run_b
--   value_a, value_b: NULL where the run's config lacks the key
--   is_incidental: whether the key is a seed, a path, a name or an id, which do not split a cohort
with filled as (
    select run, key, value
    from (select distinct run from configs)
    cross join (select distinct key from configs)
    left join configs using (run, key)
),

varying as (
    from filled
    where key in (select key from filled group by key having count(distinct [value]) > 1)
)

select
    a.run as run_a,
    b.run as run_b,
    key,
    a.value as value_a,
    b.value as value_b,
    is_incidental(a.run, key, coalesce(a.value, '')) or is_incidental(b.run, key, coalesce(b.value, '')) as is_incidental
from varying as a
inner join varying as b using (key)
where a.run < b.run and a.value is distinct from b.value
