-- The distance moved is over spike_factor times the median of what the last two to five intervals predict.
-- Each predicts its own distance, scaled for length (as a straight line if longer, as a random walk if
-- shorter) and for any rise in learning rate. A spike that follows a spike or an optimizer reset is the same event.
with intervals as (
    select
        b.run, b.step, l2, is_estimate, a.first_seen as since, b.step - a.first_seen as length, (a.lr + b.lr) / 2 as lr,
        row_number() over (partition by b.run order by b.step) as position
    from model_diffs
    inner join finite_checkpoints as a on a.run = run_a and a.step = step_a
    inner join sound_checkpoints as b on b.run = run_b and b.step = step_b
    where kind = 'previous' and l2 > 0
),

predicted as (
    select
        now.run, now.step, now.since, now.position, now.l2, now.is_estimate,
        median(
            past.l2
            * greatest(now.length / past.length, sqrt(now.length / past.length))
            * greatest(1, coalesce(now.lr / nullif(past.lr, 0), 1))
        ) as expected
    from intervals as now
    inner join intervals as past on past.run = now.run and now.position - past.position between 1 and 5
    group by all
    having count(*) >= 2
),

spikes as (
    select run, step, since, l2, expected, is_estimate
    from predicted
    cross join thresholds
    where l2 > spike_factor * expected
    qualify position - lag(position, 1, -1) over (partition by run order by step) > 1
),

largest as (
    select run_b as run, step_b as step, arg_max(name, (sq, name)) as name
    from stored('diffs')
    semi join spikes on run_b = spikes.run and step_b = spikes.step
    where kind = 'previous' and role = 'weight' and not is_buffer and not is_slice
    group by all
)

select
    'update_spike' as kind,
    'warning' as severity,
    run,
    step,
    coalesce(name, '*') as name,
    format(
        'The weights moved {}{} since step {}: {} times the {} that earlier intervals predict{}. '
        || 'Look at the loss, the learning rate and the data in between.',
        digits(l2), if(is_estimate, ' (an estimate)', ''), since, digits(l2 / expected), digits(expected),
        coalesce(', and most in ' || name, '')
    ) as message
from spikes
left join largest using (run, step)
anti join finding_optimizer_reset using (run, step)
