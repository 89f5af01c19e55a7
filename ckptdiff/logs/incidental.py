"""The keys of a config that cannot affect training."""

import re

# A config entry that says only which run this is (a seed, a path, a name or an id), or how it is watched and saved.
INCIDENTAL_KEY = (
    r"seed|resum|wandb"
    r"|(^|[._])(paths?|dirs?|dirpath|folder|id|uuid|timestamp|date|host|hostname|port|url|pid|gpu|device)$"
    r"|(^|[._])(local|global|node|process)_(rank|index)$|^(name|rank|tags?|notes?|comment|out|output|init_from)$"
    r"|(run|exp|experiment|job|trial|logger|log|save)[._]?(name|file)$|(out|log|save|work)dir$"
    r"|(^|\.)(logging|logger|save|hub|checkpointing|tensorboard|mlflow)[._]|(^|[._])(start|end|created?)_(time|at)$"
    r"|(^|[._])(log|print|eval|evaluation|val|valid|validate|checkpoint|ckpt|snapshot|report)_"
    r"(every\w*|interval\w*|freq\w*|period|steps|strategy|level\w*|iters|delay|on_\w+|to|batch_size)$"
    r"|(^|[._])(verbose|\w*tqdm|\w*progress_bar|push_to_hub|do_eval|val_check_interval|check_val_every_n_epoch"
    r"|keep_last\w*|always_save_checkpoint|pin_memory|overwrite\w*|transformers_version|project|entity|description)$"
)
PATH_VALUE = r"^(\.{0,2}/|~/|\w+://|[A-Z]:\\)"


def is_incidental(key: str, value: str) -> bool:
    """The views have a macro of this name, with the same patterns."""
    return bool(re.search(INCIDENTAL_KEY, key.lower()) or re.search(PATH_VALUE, value))
