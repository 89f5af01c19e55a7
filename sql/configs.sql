-- One row per run and key: the flattened config of the run's latest checkpoint, without secrets.
--   run, key: whose setting, and its dotted name
--   value: as text
select run, key, value
from stored('configs')
where not starts_with(run, 'base:')
