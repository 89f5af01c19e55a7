-- One row per sound checkpoint that counts as a seed, where its cohort has enough of them at that step to show an outlier.
select coalesce(among, cohort) as cohort, run, step, its_settings
from counted
left join strays using (run)
semi join sound_checkpoints using (run, step)
cross join thresholds
qualify count(*) over (partition by coalesce(among, cohort), step) >= outlier_min_runs
