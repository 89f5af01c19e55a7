-- The training (note): the validation loss ends a tenth above its best, while the training loss went on falling.
--   wrong: only the model's confidence grows, and its score still improves
--   grain: run
--   shows: curve
--   needs: a training and a validation loss that were each logged several times, where run in (select run from trends where kind in ('training_loss', 'validation_loss') group by run having count(*) = 2)
select
    'note' as severity,
    run,
    held_out.worse_from as step,
    '*' as name,
    held_out.story || format(
        ', while {} fell to {}. Probably the model is learning its training data by heart. Take an earlier checkpoint, which '
        || '`ckptdiff timeline` names, and check that all of the data is used.', training.name, digits(training.ending)
    ) as message,
    held_out.name as subject
from (from trends where kind = 'validation_loss') as held_out
inner join (from trends where kind = 'training_loss') as training using (run)
where held_out.is_worse and training.has_improved and training.lost < 0.15 and training.best_step > held_out.best_step
