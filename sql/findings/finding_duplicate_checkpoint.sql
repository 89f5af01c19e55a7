-- Weights that are, bit for bit, those of an earlier step. Several copies of one step are one finding.
-- It is only a note where the optimizer went on counting at a learning rate of 0.
with repeated as (
    select run, first_seen, min(step) as step, count(*) as n_copies, max(optimizer_step) as later_counter
    from finite_checkpoints
    where step > first_seen
    group by run, first_seen
)

select
    'duplicate_checkpoint' as kind,
    case when original.lr = 0 and later_counter > original.optimizer_step then 'note' else 'warning' end as severity,
    repeated.run,
    repeated.step,
    '*' as name,
    format(
        'The weights are bit-identical to those of step {}, in {} later checkpoint(s); the optimizer''s counter '
        || 'went from {} to {}, at learning rate {}. Check that training advanced, and that the save takes the live model.',
        original.step, n_copies, coalesce(original.optimizer_step::varchar, '?'), coalesce(later_counter::varchar, '?'), digits(original.lr)
    ) as message
from repeated
inner join finite_checkpoints as original on original.run = repeated.run and original.step = repeated.first_seen
