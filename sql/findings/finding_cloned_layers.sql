-- In a run's first checkpoint, matrices of different layers correlate by over 0.5, and by seven standard errors.
--   grain: run
--   needs: two layers with matrices of one shape, where run in (select run from stored('surveys') where kind = 'layers')
select
    'note' as severity,
    run,
    step,
    arg_max(name, value) as name,
    format(
        '{} correlates by {:.2f} with {}, and is one of {} like an earlier layer''s. Unless layers were copied on purpose, '
        || 'check that each pipeline stage has its own seed.',
        arg_max(name, value), max(value), arg_max(other, value), count(*)
    ) as message
from (from stored('surveys') where kind = 'layers' qualify step = min(step) over (partition by run))
where value > greatest(0.5, tanh(7 / sqrt(numel - 3)))
group by run, step
