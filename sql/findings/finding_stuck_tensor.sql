-- A weight whose learning rate is over 0 and whose own counter advances, yet no element ever changes.
-- It is only a note where its gradient is exactly zero. A float32 master copy that moves clears it.
with unchanged as (
    select run, name, any_value(dtype) filter (role = 'weight') as dtype, min(step) as first_step, max(step) as step
    from stored('tensors')
    semi join sound_checkpoints using (run, step)
    where role in ('weight', 'master') and not is_slice and numel > 0
    group by run, name
    having
        min(digest) filter (role = 'weight') = max(digest) filter (role = 'weight')
        and min(digest) filter (role = 'master') is not distinct from max(digest) filter (role = 'master')
        and min(step) < max(step)
),

trained as (
    select
        run, name, dtype, first_step, unchanged.step,
        max(lr) as top_lr,
        max(m_sq) = 0 and max(v_sum) = 0 as has_no_gradient,
        -- Before its first step an optimizer has no state, which stands for a counter of 0.
        max(optimizer_step) - case
            when min(states.step) > first_step and min(lr) > 0 then 0
            else min(optimizer_step) filter (lr > 0)
        end as n_steps
    from stored('moments') as states
    inner join unchanged using (run, name)
    where states.step <= unchanged.step
    group by run, name, dtype, first_step, unchanged.step
)

select
    'stuck_tensor' as kind,
    case when has_no_gradient then 'note' else 'warning' end as severity,
    run,
    step,
    name,
    format(
        'No element changed between steps {} and {}, through {} optimizer steps at a learning rate of up to {}. ',
        first_step, step, n_steps, digits(top_lr)
    ) || case
        when has_no_gradient then 'Its gradient is exactly zero: check that this is meant.'
        else format('The updates are too small for {}: keep a float32 master copy, or raise the learning rate.', dtype)
    end as message
from trained
anti join stored('frozen') using (run, name)
where n_steps > 0
