-- One row per checkpoint, tensor or comparison that was left out.
--   path, run, step, name: what was left out, as far as it is known
--   cause: a short word for the kind of problem
--   detail: what is wrong, and what to do
select path, run, step, name, cause, detail
from stored('problems')
