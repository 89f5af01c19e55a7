-- One row per complete checkpoint: the norm of the whole model.
select run, step, l2
from (
    select run, step, sqrt(sum(sq)) as l2
    from stored('tensors')
    where role = 'weight' and not is_buffer and not is_slice
    group by run, step
)
semi join (from scanned where complete) using (run, step)
