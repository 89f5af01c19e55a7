-- One row per run and step: Adam's moments added up over the parameters of a complete checkpoint.
--   run, step: which checkpoint
--   exp_avg_l2_sum, exp_avg_sq_mean_sum: the per-tensor values, summed
--   exp_avg_l2, exp_avg_sq_mean, update_rms, eps_dominated_frac: of the whole model as one vector
select
    run,
    step,
    sum(moments.exp_avg_l2) as exp_avg_l2_sum,
    sum(moments.exp_avg_sq_mean) as exp_avg_sq_mean_sum,
    sqrt(sum(moments.exp_avg_l2 * moments.exp_avg_l2)) as exp_avg_l2,
    sum(moments.exp_avg_sq_mean * numel) / sum(numel) as exp_avg_sq_mean,
    sqrt(sum(moments.update_rms * moments.update_rms * numel) / sum(numel)) as update_rms,
    sum(moments.eps_dominated_frac * numel) / sum(numel) as eps_dominated_frac
from moments
where not is_slice
group by run, step
having (run, step) in (select (run, step) from scanned where complete)
