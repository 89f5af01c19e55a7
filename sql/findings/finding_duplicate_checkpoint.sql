-- Parameters that are, bit for bit, those of an earlier step. Several copies of one step are one finding.
-- It is only a note before the first counted update, or where the optimizer went on counting at next to no learning rate.
--   grain: step
--   needs: two checkpoints, where n_finite > 1
with repeated as (
    select run, first_seen, min(step) as step, count(*) as n_copies, max(optimizer_step) as later_counter, max(digest) as digest
    from finite_checkpoints
    where step > first_seen
    group by run, first_seen
)

select
    if(
        later_counter = 0 or original.lr <= 0.001 * peak and later_counter > original.optimizer_step is not false,
        'note', 'warning'
    ) as severity,
    repeated.run,
    repeated.step,
    '*' as name,
    format(
        'The {} bit-identical to those of step {}, in {} later checkpoint(s); the optimizer''s counter '
        || 'went from {} to {}, at learning rate {}. Check that training advanced, and that the save takes the live model.',
        if(repeated.digest = original.digest, 'weights are', 'buffers moved, but the parameters are'), original.step, n_copies,
        coalesce(original.optimizer_step::varchar, '?'), coalesce(later_counter::varchar, '?'), digits(original.lr)
    ) as message
from repeated
inner join finite_checkpoints as original on original.run = repeated.run and original.step = repeated.first_seen
left join peak_rates on peak_rates.run = repeated.run
