-- The first checkpoint of a run at which Adam's epsilon sets the step in most parameters: in each, more than
-- eps_share of the elements with v > 0 have sqrt(v) < eps. In only some of them it is a note, since
-- rarely used embedding rows and attention's key bias get next to no gradient in healthy runs.
with by_step as (
    select
        run,
        step,
        count(*) as n_tensors,
        count(*) filter (n_eps > eps_share * n_positive) as n_dominated,
        arg_max((name, n_eps / n_positive, eps), (n_eps / n_positive, n_positive))
            filter (n_eps > eps_share * n_positive) as worst,
        bool_or(n_eps > eps_share * n_positive and not regexp_matches(name, 'emb|wte|wpe|tok|bias$|^#')) as is_unusual
    from stored('moments')
    cross join thresholds
    where not is_slice and n_positive > 0 and n_eps is not null
    group by run, step
)

select
    'eps_dominated' as kind,
    case when 2 * n_dominated > n_tensors then 'warning' else 'note' end as severity,
    run,
    step,
    worst[1] as name,
    format(
        'In {} of {} parameters sqrt(v) is mostly below eps = {}; in {}, for {:.0f}% of the elements. '
        || 'Epsilon then shrinks the updates: lower it, or look for a loss that is scaled down.',
        n_dominated, n_tensors, digits(worst[3]), worst[1], 100 * worst[2]
    ) as message
from by_step
semi join sound_checkpoints using (run, step)
where is_unusual or 2 * n_dominated > n_tensors
qualify row_number() over (partition by run order by severity = 'note', step) = 1
