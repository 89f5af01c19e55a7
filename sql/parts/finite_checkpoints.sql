-- One row per checkpoint before its run's first that is not finite, with the first step that had its weights.
select
    run, step, digest, lr, optimizer_step, layout,
    case when digest is null then step else min(step) over (partition by run, digest) end as first_seen
from scanned
left join (select run, min(step) as spoilt_from from spoilt_tensors group by run) using (run)
where spoilt_from is null or step < spoilt_from
