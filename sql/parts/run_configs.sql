-- `configs`, and whether each key is only from a file above several runs.
select run, key, value, false as is_shared
from stored('configs')
where not starts_with(run, 'base:')
union all
select run, key, value, is_shared
from (from stored('config_files') qualify step = max(step) over (partition by run))
anti join stored('configs') using (run, key)
