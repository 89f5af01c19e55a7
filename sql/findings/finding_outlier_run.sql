-- Among enough seeds of a cohort, at over half of the steps, a norm of the whole model is many robust
-- deviations from the others' median, and also off by a fixed factor: seeds can agree very closely.
with norms as (
    select run, step, 'weight norm' as metric, l2 as value from model_norms
    union all
    select run, step, 'first moment''s norm', exp_avg_l2 from moment_totals
    union all
    select run, step, 'second moment''s root mean', sqrt(abs(exp_avg_sq_mean)) from moment_totals
),

seeds as (
    select coalesce(among, cohort) as cohort, run, step, metric, value
    from norms
    inner join counted using (run, step)
    left join strays using (run)
    semi join sound_checkpoints using (run, step)
    where value > 0
),

judged as (
    select
        run, step, metric, value, others.n + 1 as n_runs, others.centre as centre,
        abs(value - centre) > outlier_deviations * 1.4826 * others.deviation
        and greatest(value / centre, centre / value)
        > if(metric = 'weight norm', outlier_weight_ratio, outlier_moment_ratio) as is_far
    from (
        select run, step, metric, value, {
            'n': count(*) over peers, 'centre': median(value) over peers, 'deviation': mad(value) over peers
        } as others
        from seeds
        window peers as (
            partition by cohort, step, metric order by run
            rows between unbounded preceding and unbounded following exclude current row
        )
    )
    cross join thresholds
    where others.n + 1 >= outlier_min_runs
),

far as (
    select
        run, metric, count(*) as n_steps, count(*) filter (is_far) as n_far, min(step) filter (is_far) as first_step,
        arg_max(judged, step) filter (is_far) as latest
    from judged
    group by run, metric
    having 2 * n_far > n_steps
)

select
    'outlier_run' as kind,
    'warning' as severity,
    run,
    first_step as step,
    '*' as name,
    format(
        'Its {} is far from the other {} seeds'' at {} of {} steps: {} against their median of {} at step {}. {}',
        metric, latest.n_runs - 1, n_far, n_steps, digits(latest.value), digits(latest.centre), latest.step,
        coalesce('Its optimizer alone has ' || its_settings || '.', 'Compare its settings, code and data with theirs.')
    ) as message
from far
left join strays using (run)
qualify row_number() over (partition by run order by n_far desc, metric desc) = 1
