-- One row per thing that went wrong. Each rule is a file in sql/findings, and `thresholds` has their settings.
--   kind: non_finite, duplicate_checkpoint, optimizer_reset, update_spike, stuck_tensor, frozen_moved, eps_dominated or outlier_run
--   severity: error, warning or note
--   run, step: where it shows
--   name: the tensor, or a star for the whole model
--   message: the evidence, and what to look at
from finding_non_finite
union all from finding_duplicate_checkpoint
union all from finding_optimizer_reset
union all from finding_update_spike
union all from finding_stuck_tensor
union all from finding_frozen_moved
union all from finding_eps_dominated
union all from finding_outlier_run
