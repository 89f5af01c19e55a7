"""Several optimizers save `exp_avg` and `exp_avg_sq`, and do not step as Adam does. Their settings tell them apart."""

from typing import Any

ADAM = "adam"
RAW_EPS = "eps_before_correction"  # as Keras adds it: to the root of the second moment as it is stored
BY_KEY = {
    "clip_exp": "adopt", "clip_lambda": "adopt", "d0": "prodigy", "d": "prodigy", "trust_clip": "lamb",
    "max_coeff": "lamb", "rectify": "adabelief",
    "use_nvlamb": "lamb", "momentum_decay": "nadam", "schedule_decay": "nadam", "buffer": "radam",
    "final_lr": "adabound", "wd_ratio": "adamp", "initial_accumulator": "yogi", "scheduled_lr": "schedule-free",
    "weight_lr_power": "schedule-free", "precondition_frequency": "soap", "beta3": "ademamix", "mars_type": "mars",
}  # fmt: skip
BY_STATE = {"mu_product": "nadam", "exp_avg_lr_1": "laprop", "exp_avg_diff": "adan", "exp_avg_slow": "ademamix"}
# In these the moments are not running means of the gradient and its square, at the rates of the first two betas.
OTHER_MOMENTS = ("adopt", "prodigy", "adan", "laprop", "adabelief", "yogi", "soap", "mars")


def kind_of(group: dict[Any, Any], state: dict[Any, Any], n_betas: int) -> str:
    """`state` is that of one of the group's parameters. With no sign of another optimizer, it is Adam."""
    signs = [
        *(kind for key, kind in BY_KEY.items() if key in group),
        *(k for key, k in BY_STATE.items() if key in state),
    ]
    if signs:
        return signs[0]
    if n_betas > 2:
        return "ademamix" if "alpha" in group else "adan"
    if any(group.get(key, True) in (False, 0) for key in ("correct_bias", "bias_correction")):
        return "adam without bias correction"
    if group.get("caution"):
        return "cautious adam"
    # Of torch's own, only RAdam has these two and no `amsgrad`.
    return "radam" if {"decoupled_weight_decay", "foreach"} <= group.keys() and "amsgrad" not in group else ADAM
