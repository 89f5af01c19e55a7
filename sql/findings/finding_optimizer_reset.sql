-- The optimizer's counter was over 0, and is now no more than the steps since the last save explain.
-- A trainer may count micro-batches or epochs as steps, so the counter's usual pace is taken from the run.
-- A run's first checkpoint is judged too, for a resume into a new folder, where the pace is known to be 1.
with intervals as (
    select
        run, step, layout, optimizer_step as counter,
        lag(optimizer_step) over by_step as earlier_counter,
        lag(step, 1, 0) over by_step as earlier_step,
        (counter - coalesce(earlier_counter, 0)) / nullif(step - earlier_step, 0) as pace
    from sound_checkpoints
    where optimizer_step is not null
    window by_step as (partition by run order by step)
),

paced as (
    select
        run, step, layout, counter, earlier_counter, earlier_step,
        max(pace) over (partition by run) as fastest,
        case when fastest between 0.9 and 1 then 1 else fastest end as usual_pace
    from intervals
)

select
    'optimizer_reset' as kind,
    'warning' as severity,
    run,
    step,
    '*' as name,
    case
        when earlier_counter is null then format('The optimizer''s counter is only {} at step {}', counter, step)
        else format('The optimizer''s counter was {} at step {}, and is {} now', earlier_counter, earlier_step, counter)
    end || ', so its state was lost. Check that the resume loads the optimizer''s state dict.' as message
from paced
where
    earlier_counter > 0 and counter <= usual_pace * (step - earlier_step)
    or earlier_counter is null and counter < 0.9 * step - 20 and (usual_pace = 1 or layout = 'hf_trainer')
