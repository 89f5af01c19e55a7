-- Whether a config entry says only which run this is: a seed, a path, a name or an id.
create macro is_incidental(run, key, value) as
regexp_matches(
    lower(key),
    'seed|resum|wandb|(^|[._])(paths?|dirs?|dirpath|folder|id|uuid|timestamp|date|host|hostname|port|url|pid|gpu|device)$'
    || '|(^|[._])(local|global|node|process)_(rank|index)$|^(name|rank|tags?|notes?|comment|out|output|init_from)$'
    || '|(run|exp|experiment|job|trial|logger|log|save)[._]?(name|file)$|(out|log|save|work)dir$'
)
or regexp_matches(value, '^(\.{0,2}/|~/|\w+://|[A-Z]:\\)')
or (value = regexp_extract(run, '[^/]*$') and try_cast(value as double) is null and key ilike '%name%')
