-- A run's first checkpoint with NaN or infinity, named by a weight if any is affected.
with earliest as (
    from spoilt_tensors
    qualify step = min(step) over (partition by run)
),

worst as (
    select run, step, count(*) as n_tensors, arg_min(earliest, (role <> 'weight', -n_nonfinite / numel, name)) as t
    from earliest
    group by run, step
)

select
    'non_finite' as kind,
    'error' as severity,
    run,
    step,
    t.name as name,
    format(
        '{} of {} elements of {} ({}) are NaN or infinite, and {} tensors in all hold some. '
        || 'Look at the loss and the gradient norm before this step, and resume from an earlier checkpoint.',
        t.n_nonfinite, t.numel, t.name, t.role, n_tensors
    ) as message
from worst
