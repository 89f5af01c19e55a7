-- One row per run, step and name: Adam's state for each parameter. m and v are the moments with bias
-- corrected; the first two statistics are of the moments as stored.
--   run, step, name, layer, family, is_slice, numel: as in `tensors`
--   named_by: how the parameter's name is known
--   optimizer_step, lr: this parameter's own counter and learning rate
--   exp_avg_l2, exp_avg_sq_mean: the norm of the first moment, and the mean of the second
--   update_rms: the RMS of m / (sqrt(v) + eps); pure noise gives about sqrt((1 - beta1) / (1 + beta1))
--   update_to_weight: lr times update_rms, over the RMS of the weight
--   snr: the gradient's squared signal over its noise, estimated from the moments; near 0 for pure noise
--   eps_dominated_frac: the share of elements with sqrt(v) < eps, among those with v > 0
with corrected as (
    select
        run, step, name, is_slice, numel, named_by, optimizer_step, lr,
        m_sq, v_sum, update_sq, weight_sq, n_eps, n_positive,
        nullif(1 - pow(beta1, optimizer_step), 0) as first_correction,
        nullif(abs(1 - pow(beta2, optimizer_step)), 0) as second_correction,
        (1 - beta1) / (1 + beta1) as noise_floor,
        m_sq / pow(first_correction, 2) / nullif(v_sum / second_correction, 0) as ratio,
        sqrt(second_correction * update_sq / nullif(numel, 0)) / first_correction as update_rms
    from stored('moments')
    where m_sq is not null and v_sum is not null
)

select
    run,
    step,
    name,
    layer_of(name) as layer,
    family_of(name) as family,
    is_slice,
    numel,
    named_by,
    optimizer_step,
    lr,
    sqrt(m_sq) as exp_avg_l2,
    v_sum / nullif(numel, 0) as exp_avg_sq_mean,
    update_rms,
    lr * update_rms / nullif(sqrt(weight_sq / numel), 0) as update_to_weight,
    (ratio - noise_floor) / nullif(1 - ratio, 0) as snr,
    n_eps / nullif(n_positive, 0) as eps_dominated_frac
from corrected
