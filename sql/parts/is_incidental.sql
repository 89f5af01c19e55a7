-- Whether a config entry says only which run this is (a seed, a path, a name or an id), or only how it is watched and saved.
create macro is_incidental(run, key, value) as
regexp_matches(
    lower(key),
    'seed|resum|wandb|(^|[._])(paths?|dirs?|dirpath|folder|id|uuid|timestamp|date|host|hostname|port|url|pid|gpu|device)$'
    || '|(^|[._])(local|global|node|process)_(rank|index)$|^(name|rank|tags?|notes?|comment|out|output|init_from)$'
    || '|(run|exp|experiment|job|trial|logger|log|save)[._]?(name|file)$|(out|log|save|work)dir$'
    || '|(^|\.)(logging|logger|save|hub|checkpointing|tensorboard|mlflow)[._]|(^|[._])(start|end|created?)_(time|at)$'
    || '|(^|[._])(log|print|eval|evaluation|val|valid|validate|checkpoint|ckpt|snapshot|report)_'
    || '(every\w*|interval\w*|freq\w*|period|steps|strategy|level\w*|iters|delay|on_\w+|to|batch_size)$'
    || '|(^|[._])(verbose|\w*tqdm|\w*progress_bar|push_to_hub|do_eval|val_check_interval|check_val_every_n_epoch'
    || '|keep_last\w*|always_save_checkpoint|pin_memory|overwrite\w*|transformers_version|project|entity|description)$'
)
or regexp_matches(value, '^(\.{0,2}/|~/|\w+://|[A-Z]:\\)')
or (value = regexp_extract(run, '[^/]*$') and try_cast(value as double) is null and key ilike '%name%')
