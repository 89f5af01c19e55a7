-- One row per two cohorts, step, name and metric: is the difference between them larger than seed noise?
-- It is if the effect reaches min_effect and a two-sided t-test passes at 1%. That is for each row by
-- itself, so about one row in a hundred passes by chance.
--   cohort_a, cohort_b, step, name, metric: what is compared; cohort_a sorts first
--   n_a, n_b, mean_a, mean_b: each cohort's number of seeds, and their mean
--   spread: the pooled standard deviation across seeds
--   effect: mean_b - mean_a, in units of the spread
--   verdict: larger than seed noise, within seed noise, too few seeds, or not finite
--   is_estimate: whether any of the values comes from sketches
with sides as (
    select
        a.cohort as cohort_a, b.cohort as cohort_b, step, name, metric,
        a.n_runs as n_a, b.n_runs as n_b, a.mean as mean_a, b.mean as mean_b,
        a.is_estimate or b.is_estimate as is_estimate,
        nullif(n_a + n_b - 2, 0) as freedom,
        sqrt(((n_a - 1) * pow(coalesce(a.std, 0), 2) + (n_b - 1) * pow(coalesce(b.std, 0), 2)) / freedom) as spread,
        case when abs(mean_b - mean_a) <= 1e-6 * abs(mean_a) then 0 else (mean_b - mean_a) / spread end as effect,
        -- Student's 99.5% point, by its expansion in 1 / freedom: within 2% from four degrees on.
        2.5758 + 4.9165 / freedom + 8.8348 / pow(freedom, 2) + 12.144 / pow(freedom, 3) as critical
    from seed_spread as a
    inner join seed_spread as b using (step, name, metric)
    where a.cohort < b.cohort and metric <> 'distance'
)

select
    cohort_a, cohort_b, step, name, metric, n_a, n_b, mean_a, mean_b, spread, effect,
    case
        when least(n_a, n_b) < min_seeds then 'too few seeds'
        when not (isfinite(mean_a) and isfinite(mean_b)) then 'not finite'
        when abs(effect) >= greatest(min_effect, critical * sqrt(1 / n_a + 1 / n_b)) then 'larger than seed noise'
        else 'within seed noise'
    end as verdict,
    is_estimate
from sides
cross join thresholds
