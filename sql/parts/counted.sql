-- One row per run and step that counts as a seed of its cohort. Runs that are equal at any step after 0
-- (reruns, forks) count once, through the one that starts first and has most checkpoints.
with recursive contents as (
    select run, step, digest
    from scanned
    where complete
    union all
    -- After --only, what was measured is all the evidence there is.
    select run, step, bit_xor(hash(name, digest))::varchar
    from stored('tensors')
    semi join (from scanned where not complete) using (run, step)
    where role = 'weight' and not is_slice
    group by run, step
),

copies as (
    select run, min(run) over (partition by cohort, step, digest) as twin
    from contents
    inner join runs using (run)
    where step > 0
),

lineages (run, lineage) as (
    select run, run from runs
    union
    select other, lineage
    from lineages
    inner join (select run, twin as other from copies union select twin, run from copies) using (run)
)

select cohort, run, step
from scanned
inner join runs using (run)
inner join (select run, min(lineage) as lineage from lineages group by run) using (run)
qualify row_number() over (partition by lineage, step order by first_step, n_checkpoints desc, run) = 1
