-- One row per run, step, matrix and target, after `scan --spectra`: in how many directions does it lie?
--   run, step, name: which matrix; a convolution is its output channels against the rest
--   target: weight, or change since the base or the run's first checkpoint
--   singular_values: the largest 64
--   stable_rank: the squared norm over the largest singular value squared
--   energy_1, energy_8, energy_64: the share of the squared norm in that many directions
--   rank: how many singular values exceed a thousandth of the largest; NULL if 64 or more do
--   is_estimate: false if the shorter side is at most 1,024, where the values are exact
with squared as (
    select
        run, step, name, target, singular_values, is_exact, nullif(sq, 0) as sq,
        list_transform(singular_values, lambda x: x * x) as energies
    from stored('spectra')
)

select
    run,
    step,
    name,
    target,
    singular_values,
    sq / energies[1] as stable_rank,
    energies[1] / sq as energy_1,
    list_sum(energies[1:8]) / sq as energy_8,
    list_sum(energies[1:64]) / sq as energy_64,
    case
        when isfinite(energies[1]) then nullif(len(list_filter(energies, lambda x: x > 1e-6 * energies[1])), 64)
    end as rank,
    not is_exact as is_estimate
from squared
