-- The views of this ckptdiff store. In this folder, run: duckdb -init views.sql
set variable files = (
    select tables from read_json('ckptdiff.json', columns = {tables: 'map(varchar, varchar[])'})
);
set variable columns = map {
    'checkpoints': 'null::varchar as "run", null::bigint as "step", null::varchar as "home", null::varchar as "root", null::varchar as "path", null::varchar as "stamp", null::varchar as "naming", null::varchar as "layout", null::varchar as "architecture", null::varchar as "digest", null::bigint as "bytes", null::bigint as "optimizer_step", null::bigint as "edition", null::double as "lr", null::double as "loss", null::varchar[] as "measured", null::varchar as "loss_name", null::bigint as "epoch", null::bigint as "logger_step", null::bigint as "version"',
    'tensors': 'null::varchar as "run", null::bigint as "step", null::varchar as "role", null::varchar as "name", null::varchar as "shape", null::varchar as "dtype", null::boolean as "is_buffer", null::boolean as "is_slice", null::bigint as "numel", null::bigint as "n_zero", null::bigint as "n_nonfinite", null::double as "sum", null::double as "centred_sq", null::double as "l1", null::double as "sq", null::double as "min", null::double as "max", null::ubigint as "digest", null::bigint as "version"',
    'moments': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "named_by", null::varchar as "optimizer", null::boolean as "is_slice", null::bigint as "optimizer_step", null::bigint as "numel", null::bigint as "n_eps", null::bigint as "n_positive", null::double as "lr", null::double as "beta1", null::double as "beta2", null::double as "eps", null::double as "weight_decay", null::double as "m_sq", null::double as "v_sum", null::double as "update_sq", null::double as "weight_sq", null::bigint as "version"',
    'sketches': 'null::varchar as "run", null::bigint as "step", null::varchar as "basis", null::double[] as "sums", null::bigint as "version"',
    'change_kinds': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "change", null::bigint as "rank", null::double as "amount", null::varchar as "detail", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'checkpoint_scores': 'null::varchar as "run", null::bigint as "step", null::varchar as "code", null::varchar as "name", null::double as "value", null::varchar as "inputs", null::bigint as "n_rows", null::bigint[] as "classes", null::bigint[] as "places", null::double[] as "logs", null::double as "cut", null::varchar as "digest", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'similarity': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::double as "cka", null::double as "aligned_cosine", null::double as "chance_cosine", null::double as "cosine", null::bigint as "n_anchors", null::bigint as "place", null::varchar as "reason", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'spectra': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "target", null::double as "sq", null::boolean as "is_exact", null::double[] as "singular_values", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'tasks': 'null::varchar as "run", null::bigint as "step", null::varchar as "since_run", null::bigint as "since_step", null::varchar as "measure", null::varchar[] as "settings", null::bigint as "version"',
    'surveys': 'null::varchar as "run", null::bigint as "step", null::varchar as "kind", null::varchar as "name", null::varchar as "other", null::bigint as "numel", null::double as "value", null::bigint as "version"',
    'configs': 'null::varchar as "run", null::bigint as "step", null::varchar as "key", null::varchar as "value", null::bigint as "version"',
    'facts': 'null::varchar as "run", null::bigint as "step", null::varchar as "kind", null::varchar as "key", null::varchar as "value", null::bigint as "version"',
    'pairs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar[] as "measured", null::bigint as "version"',
    'disagreements': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar as "digest_a", null::varchar as "digest_b", null::double as "share", null::double as "kl_a", null::double as "error_a", null::double as "kl_b", null::double as "error_b", null::bigint as "version"',
    'diffs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar as "role", null::varchar as "name", null::boolean as "is_buffer", null::boolean as "is_slice", null::boolean as "is_matrix", null::bigint as "numel", null::bigint as "n_changed", null::double as "l1", null::double as "sq", null::double as "linf", null::double as "dot", null::double as "sq_a", null::double as "sq_b", null::double as "centred_dot", null::double as "centred_sq_a", null::double as "centred_sq_b", null::boolean as "is_cast", null::double as "sq_beyond_cast", null::bigint as "n_beyond_cast", null::bigint as "version"',
    'metrics': 'null::varchar as "run", null::bigint as "step", null::bigint as "epoch", null::varchar as "name", null::varchar as "split", null::varchar as "source", null::double as "value", null::boolean as "is_by_logger", null::bigint as "rank", null::bigint as "recorded", null::boolean as "is_tentative"',
    'config_files': 'null::varchar as "run", null::bigint as "step", null::varchar as "key", null::varchar as "value", null::varchar as "source", null::boolean as "is_shared"',
    'superseded_checkpoints': 'null::varchar as "run", null::bigint as "step", null::varchar as "home", null::varchar as "root", null::varchar as "path", null::varchar as "stamp", null::varchar as "naming", null::varchar as "layout", null::varchar as "architecture", null::varchar as "digest", null::bigint as "bytes", null::bigint as "optimizer_step", null::bigint as "edition", null::double as "lr", null::double as "loss", null::varchar[] as "measured", null::varchar as "loss_name", null::bigint as "epoch", null::bigint as "logger_step", null::bigint as "version", null::varchar as "reason", null::varchar as "superseded_at", null::boolean as "is_partial"',
    'superseded_tensors': 'null::varchar as "run", null::bigint as "step", null::varchar as "role", null::varchar as "name", null::varchar as "shape", null::varchar as "dtype", null::boolean as "is_buffer", null::boolean as "is_slice", null::bigint as "numel", null::bigint as "n_zero", null::bigint as "n_nonfinite", null::double as "sum", null::double as "centred_sq", null::double as "l1", null::double as "sq", null::double as "min", null::double as "max", null::ubigint as "digest", null::bigint as "version"',
    'superseded_moments': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "named_by", null::varchar as "optimizer", null::boolean as "is_slice", null::bigint as "optimizer_step", null::bigint as "numel", null::bigint as "n_eps", null::bigint as "n_positive", null::double as "lr", null::double as "beta1", null::double as "beta2", null::double as "eps", null::double as "weight_decay", null::double as "m_sq", null::double as "v_sum", null::double as "update_sq", null::double as "weight_sq", null::bigint as "version"',
    'superseded_sketches': 'null::varchar as "run", null::bigint as "step", null::varchar as "basis", null::double[] as "sums", null::bigint as "version"',
    'superseded_change_kinds': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "change", null::bigint as "rank", null::double as "amount", null::varchar as "detail", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'superseded_checkpoint_scores': 'null::varchar as "run", null::bigint as "step", null::varchar as "code", null::varchar as "name", null::double as "value", null::varchar as "inputs", null::bigint as "n_rows", null::bigint[] as "classes", null::bigint[] as "places", null::double[] as "logs", null::double as "cut", null::varchar as "digest", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'superseded_similarity': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::double as "cka", null::double as "aligned_cosine", null::double as "chance_cosine", null::double as "cosine", null::bigint as "n_anchors", null::bigint as "place", null::varchar as "reason", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'superseded_spectra': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "target", null::double as "sq", null::boolean as "is_exact", null::double[] as "singular_values", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'superseded_tasks': 'null::varchar as "run", null::bigint as "step", null::varchar as "since_run", null::bigint as "since_step", null::varchar as "measure", null::varchar[] as "settings", null::bigint as "version"',
    'superseded_surveys': 'null::varchar as "run", null::bigint as "step", null::varchar as "kind", null::varchar as "name", null::varchar as "other", null::bigint as "numel", null::double as "value", null::bigint as "version"',
    'superseded_configs': 'null::varchar as "run", null::bigint as "step", null::varchar as "key", null::varchar as "value", null::bigint as "version"',
    'superseded_facts': 'null::varchar as "run", null::bigint as "step", null::varchar as "kind", null::varchar as "key", null::varchar as "value", null::bigint as "version"',
    'superseded_pairs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar[] as "measured", null::bigint as "version"',
    'superseded_disagreements': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar as "digest_a", null::varchar as "digest_b", null::double as "share", null::double as "kl_a", null::double as "error_a", null::double as "kl_b", null::double as "error_b", null::bigint as "version"',
    'superseded_diffs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar as "role", null::varchar as "name", null::boolean as "is_buffer", null::boolean as "is_slice", null::boolean as "is_matrix", null::bigint as "numel", null::bigint as "n_changed", null::double as "l1", null::double as "sq", null::double as "linf", null::double as "dot", null::double as "sq_a", null::double as "sq_b", null::double as "centred_dot", null::double as "centred_sq_a", null::double as "centred_sq_b", null::boolean as "is_cast", null::double as "sq_beyond_cast", null::bigint as "n_beyond_cast", null::bigint as "version"',
    'superseded_metrics': 'null::varchar as "run", null::bigint as "step", null::bigint as "epoch", null::varchar as "name", null::varchar as "split", null::varchar as "source", null::double as "value", null::boolean as "is_by_logger", null::bigint as "rank", null::bigint as "recorded", null::boolean as "is_tentative", null::bigint as "version"',
    'superseded_config_files': 'null::varchar as "run", null::bigint as "step", null::varchar as "key", null::varchar as "value", null::varchar as "source", null::boolean as "is_shared", null::bigint as "version"',
    'cursors': 'null::varchar as "run", null::varchar as "source", null::varchar as "version", null::bigint as "offset", null::varchar as "digest", null::varchar as "notes", null::varchar as "fault", null::boolean as "is_cut"',
    'gradients': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::bigint as "n_samples", null::bigint as "recorded", null::double as "avg_per_sample_norm", null::double as "mean_grad_norm"',
    'gradient_steps': 'null::varchar as "run", null::bigint as "step", null::bigint as "recorded", null::double as "grad_norm", null::double as "snr"',
    'architectures': 'null::varchar as "architecture", null::varchar as "name", null::varchar as "shape"',
    'announced': 'null::varchar as "run", null::varchar as "finding"',
    'missing_pairs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b"',
    'copies': 'null::varchar as "run", null::bigint as "step", null::varchar as "path", null::varchar as "stamp", null::varchar as "digest", null::varchar as "selection", null::boolean as "is_abandoned"',
    'problems': 'null::varchar as "path", null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "cause", null::varchar as "detail", null::varchar as "scope"',
    'roots': 'null::varchar as "root", null::varchar as "asked", null::varchar as "scanned_at"',
    'resumes': 'null::varchar as "run", null::bigint as "step", null::varchar as "since_run", null::bigint as "since_step", null::varchar as "training", null::varchar as "evidence"',
    'evaluators': 'null::varchar as "run", null::varchar as "label", null::varchar as "code", null::bigint as "recorded"',
    'labels': 'null::varchar as "run", null::varchar as "key", null::varchar as "value"',
    'frozen': 'null::varchar as "run", null::varchar as "selector", null::varchar as "name", null::varchar as "tensor"'
};
set variable incidental_key = 'seed|resum|wandb|(^|[._])(paths?|dirs?|dirpath|folder|id|uuid|timestamp|date|host|hostname|port|url|pid|gpu|device)$|(^|[._])(local|global|node|process)_(rank|index)$|^(name|rank|tags?|notes?|comment|out|output|init_from)$|(run|exp|experiment|job|trial|logger|log|save)[._]?(name|file)$|(out|log|save|work)dir$|(^|\.)(logging|logger|save|hub|checkpointing|tensorboard|mlflow)[._]|(^|[._])(start|end|created?)_(time|at)$|(^|[._])(log|print|eval|evaluation|val|valid|validate|checkpoint|ckpt|snapshot|report)_(every\w*|interval\w*|freq\w*|period|steps|strategy|level\w*|iters|delay|on_\w+|to|batch_size)$|(^|[._])(verbose|\w*tqdm|\w*progress_bar|push_to_hub|do_eval|val_check_interval|check_val_every_n_epoch|keep_last\w*|always_save_checkpoint|pin_memory|overwrite\w*|transformers_version|project|entity|description)$';
set variable path_value = '^(\.{0,2}/|~/|\w+://|[A-Z]:\\)';
set variable input_name = 'emb|wte|wpe|shared|token|stem|(^|\.)(conv1|bn1|conv_in|input\w*)\.';
set variable output_name = 'head|classifier|embed_out|unembed|(^|\.)cls\.';

create macro cosine_of(dot, sq_a, sq_b) as
case
    when not (isfinite(dot) and isfinite(sq_a) and isfinite(sq_b)) then 'nan'::double
    when dot > 0 and dot = sq_a and dot = sq_b then 1
    when sq_a > 0 and sq_b > 0 then greatest(-1, least(1, dot / (sqrt(sq_a) * sqrt(sq_b))))
end;

create macro reading(table_name) as
coalesce(
    'from ' || getvariable('excerpt')::varchar || table_name,
    'select ' || getvariable('columns')[table_name] || ' where false' || if(
        getvariable('files')[table_name] is null,
        '',
        ' union all by name from read_parquet(getvariable(''files'')[''' || table_name || '''],'
        || ' can_have_nan = true, union_by_name = true, hive_partitioning = false)'
    )
);

create macro by_folder(table_name) as table
from query(reading(table_name));

create view later_parts with (defer_binding) as
select run as folder, training, since_step as resumed_at, if(step = since_step, step, null) as hidden_step
from by_folder('resumes')
where training is not null;

create macro joined_pairs(table_name) as table
with named as not materialized (
    select kept.* replace (coalesce(a.training, run_a) as run_a, coalesce(b.training, run_b) as run_b)
    from by_folder(table_name) as kept
    left join later_parts as a on a.folder = run_a
    left join later_parts as b on b.folder = run_b
    where step_a is distinct from a.hidden_step and step_b is distinct from b.hidden_step
)

from named
where kind <> 'cross_run' or run_a < run_b
union all by name
select columns(lambda c: not regexp_matches(c, '_[ab]$')), columns('(.*)_a$') as '\1_b', columns('(.*)_b$') as '\1_a'
from named
where kind = 'cross_run' and run_a > run_b;

create macro joined_rows(table_name) as table
select kept.* replace (coalesce(training, run) as run), hidden_step
from by_folder(table_name) as kept
left join later_parts on folder = run;

create macro stored(table_name) as table
from query(case
    when getvariable('files')['resumes'] is null then reading(table_name)
    when contains(getvariable('columns')[table_name], '"run_a"') then 'from joined_pairs(''' || table_name || ''')'
    when not contains(getvariable('columns')[table_name], '"run"') then reading(table_name)
    else 'select * exclude (hidden_step) from joined_rows(''' || table_name || ''')'
        || if(contains(getvariable('columns')[table_name], '"step"'), ' where (step = hidden_step) is not true', '')
end);

create macro sketch_distance(a, b) as
case
    when a.basis <> b.basis then null
    when a.digest = b.digest and isfinite(list_distance(a.sums, b.sums)) then 0
    when isfinite(list_distance(a.sums, b.sums)) then list_distance(a.sums, b.sums)
    else 'nan'::double
end;

create view sketches with (defer_binding) as
select run, step, basis, digest, sums::double[] as sums
from stored('sketches')
inner join stored('checkpoints') using (run, step);

create macro whole_model(kinds) as table
with whole_pairs as not materialized (
    from stored('pairs') where list_contains(measured, '*')
),

by_role as (
    select
        kind, run_a, step_a, run_b, step_b, role,
        sum(l1) as l1, sum(sq) as sq, sum(dot) as dot, sum(sq_a) as sq_a, sum(sq_b) as sq_b,
        sum(if(not is_cast, sq, sq_beyond_cast)) as sq_beyond_cast, sum(coalesce(n_beyond_cast, n_changed)) / nullif(sum(numel), 0) as changed_share,
        bool_or(contains(name, '.lora_')) as has_factors
    from stored('diffs')
    where list_contains(kinds, kind) and role in ('weight', 'lora_delta') and not is_buffer and not is_slice
    group by kind, run_a, step_a, run_b, step_b, role
),

measured as (
    select
        kind, run_a, step_a, run_b, step_b,
        if(count(*) = count(l1), sum(l1), null) as l1, sum(sq) as sq, sum(dot) as dot, sum(sq_a) as sq_a, sum(sq_b) as sq_b,
        sum(sq_beyond_cast) as sq_beyond_cast, if(count(*) = 1, any_value(changed_share), null) as changed_share
    from (from by_role qualify role = 'weight' or not bool_or(has_factors) over (partition by kind, run_a, step_a, run_b, step_b))
    group by kind, run_a, step_a, run_b, step_b
),

estimated as (
    select
        kind, run_a, step_a, run_b, step_b,
        pow(sketch_distance(a, b), 2) as sq,
        list_inner_product(a.sums, b.sums) as dot,
        list_inner_product(a.sums, a.sums) as sq_a,
        list_inner_product(b.sums, b.sums) as sq_b
    from stored('missing_pairs')
    inner join sketches as a on a.run = run_a and a.step = step_a
    inner join sketches as b on b.run = run_b and b.step = step_b
    anti join whole_pairs using (kind, run_a, step_a, run_b, step_b)
    where list_contains(kinds, kind) and a.basis = b.basis
),

both_kinds as (
    select kind, run_a, step_a, run_b, step_b, l1, sq, dot, sq_a, sq_b, false as is_estimate, sq_beyond_cast, changed_share
    from measured
    semi join whole_pairs using (kind, run_a, step_a, run_b, step_b)
    union all
    select kind, run_a, step_a, run_b, step_b, null, sq, dot, sq_a, sq_b, true, null, null
    from estimated
)

select
    kind, run_a, step_a, run_b, step_b,
    sqrt(sq) as l2,
    sqrt(sq) / nullif(sqrt(sq_a), 0) as rel_l2,
    cosine_of(dot, sq_a, sq_b) as cosine,
    l1,
    is_estimate,
    sqrt(sq_beyond_cast) as l2_beyond_cast,
    changed_share,
    sqrt(coalesce(sq_beyond_cast, sq)) as learnt,
    learnt / nullif(sqrt(sq_a), 0) as rel_learnt
from both_kinds;

create macro better_of(kind) as case
    when kind in ('score', 'reward') then 'max'
    when kind in ('error', 'training_loss', 'validation_loss', 'loss_term') then 'min'
end;

create macro has_word(name, words) as regexp_matches(lower(name), '(^|[^a-z])(' || words || ')([^a-z]|$)');

create macro loss_rank(name) as case
    when regexp_full_match(name, '(?i)loss') then 1
    when regexp_full_match(name, '(?i)(train(ing)?[_/. -]?loss|loss(es)?[_/. -]train(ing)?)(_step)?|loss_step') then 2
    when regexp_full_match(name, '(?i)(train(ing)?[_/. -])?((epoch|total|avg|mean|lm)[_ ]loss|loss(es)?[_/](epoch|total))') then 3
    when regexp_full_match(
        name, '(?i)(val(id(ation)?)?|eval(uation)?|dev)[_/. -]?((epoch|total|avg|mean|lm)_)?loss(_epoch)?|loss[_/. -](val(id(ation)?)?|eval)'
    ) then 4
    when regexp_full_match(name, '(?i)test[_/. -]loss|loss[_/. -]test') then 5
end;

create macro kind_by_name(name) as case
    when has_word(name, '(loss|grad|amp|cur)[_ /-]?scale|(grad_?)?scaler') then 'loss_scale'
    when loss_rank(name) <= 3 then 'training_loss'
    when loss_rank(name) > 3 then 'validation_loss'
    when has_word(name, '(rewards?|returns?)[_/]std|std[_/]rewards?') and not has_word(name, 'zero') then 'reward_spread'
    when has_word(name, 'std|var|variance|stderr|weight|coef|coeff|time|runtime|len|length|count|chosen|rejected|margins?') then 'other'
    when contains(lower(name), 'loss') then 'loss_term'
    when has_word(name, 'ppl|perplexity|err|error|wer|cer|mse|rmse|mae|nll|fid|bpb|bpc') then 'error'
    when has_word(
        name,
        'acc|accuracy|accuracies|f1|auc|auroc|bleu|rouge\w*|map|top\d|m?iou|dice|precision|recall|psnr|ssim|exact_match|pearson'
        || '|spearmanr?|correlation|success'
    ) then 'score'
    when has_word(name, 'rew|rewards?|returns?|(mean|avg|average|ep|episode)(reward|return)')
        then if(has_word(name, 'min|max|zero|kl|penalty|non'), 'other', 'reward')
    when has_word(name, 'lr|learning[_ -]?rates?') and not has_word(name, 'decay|momentum|scale|mult|gamma|steps|ratio') then 'rate'
    when regexp_full_match(
        lower(name),
        '(.*/)?(train_)?((total_|global_)?g(rad(ient)?s?)?[_ /.-]?(l2_|2(\.0)?_)?norm(_total|_global|_step)?|(total_)?norm|grad/global)'
    ) then 'gradient_norm'
    else 'other'
end;

create macro evaluated(table_name) as table
with in_use as (
    select run, code, max(recorded) as recorded, parse_filename(arg_max(label, recorded)) as source
    from stored('evaluators')
    group by grouping sets ((run, code), (code))
),

versions as (
    select given.*, source, coalesce(recorded = max(recorded) over (partition by given.run, name), false) as is_current
    from (select distinct run, code, name from stored(table_name)) as given
    left join in_use on in_use.code = given.code and in_use.run is not distinct from if(starts_with(given.run, 'base:'), null, given.run)
)

from stored(table_name)
inner join versions using (run, code, name);

create view checkpoint_scores with (defer_binding) as
select run, step, name, value, code, source, is_current
from evaluated('checkpoint_scores')
where name <> 'logits';

create view current_scores with (defer_binding) as
select run, step, name, value, source
from checkpoint_scores
where is_current and not starts_with(run, 'base:');

create view scanned with (defer_binding) as
select
    run, step, path, layout, bytes, lr, loss, loss_name, optimizer_step, digest,
    list_contains(measured, '*') as complete,
    architecture, epoch, logger_step
from stored('checkpoints')
where not starts_with(run, 'base:');

create view epoch_clocks with (defer_binding) as
with logged as (
    select run, min(epoch) as first_logged, max(epoch) as last_logged, count(distinct epoch) as n_logged
    from stored('metrics')
    where epoch is not null
    group by run
    having bool_or(step is null)
),

saved as (
    select
        run,
        max(step) as last_step,
        max(epoch) as last_epoch,
        bool_or(epoch = 0) as has_epoch_0,
        count(optimizer_step) > 0 as counts_updates,
        regr_slope(step, epoch) filter (step > 0) as slope,
        list((step, epoch)) filter (step > 0 and epoch is not null) as ends
    from scanned
    group by run
),

paced as (
    select
        *,
        case
            when ends is null then if(last_step <= last_logged + 1 and not counts_updates, 1, null)
            when len(ends) > 1 then if(isfinite(slope) and slope > 0, slope, null)
            when last_step <= last_epoch + 1 then 1
            when last_epoch > 0 and last_step % last_epoch = 0 and (
                last_step % (last_epoch + 1) > 0 or first_logged = 1 or last_logged = last_epoch - 1
            ) then last_step / last_epoch
            else last_step / (last_epoch + 1)
        end as pace,
        coalesce(ends[1][1] - pace * ends[1][2], 0) as start,
        abs(start) < 0.1 * pace as is_from_1,
        abs(start - pace) < 0.1 * pace as is_from_0
    from logged
    inner join saved using (run)
)

select
    run,
    pace,
    start,
    case
        when ends is null then (first_logged = 0 and last_step = last_logged + 1)::int
        when pace = 1 then (first_logged = 0 and last_logged = last_epoch - 1 and not has_epoch_0)::int
        when is_from_1 then (first_logged = 0 and last_logged <> last_epoch)::int
        else -(first_logged = 1 and n_logged = last_logged and n_logged > 1)::int
    end as shift
from paced
where (is_from_0 or is_from_1) and coalesce(list_max([abs(e[1] - pace * e[2] - start) for e in ends]), 0) < 0.1 * pace;

create macro placed_metrics() as table
with logged as (
    select kept.* replace (coalesce(training, run) as run), coalesce(resumed_at, 0) as resumed_at
    from by_folder('metrics') as kept
    left join later_parts on folder = run
    union all by name
    select run, step, name, value, source, 'scored' as split, false as is_by_logger, 0 as rank, 0 as recorded, 0 as resumed_at
    from current_scores
),

spellings as (
    select run, name, split from logged
    union all
    select run, key, null from stored('facts') semi join (select run, name as key from current_scores) using (run, key) where kind = 'metric'
),

logger_clocks as (
    select run, arg_max(step / (logger_step + 1), step) as per_batch
    from scanned
    where logger_step >= 0 and step > 0
    group by run
),

clashing as (
    select run, name, true as clashes from spellings group by run, name having count(distinct [split]) > 1
),

ends as (
    select run, epoch, max(step) as step from scanned where step > 0 group by run, epoch
)

select
    logged.run,
    coalesce(
        if(is_by_logger, round((logged.step + 1) * per_batch), null),
        logged.step,
        ends.step,
        round(pace * (logged.epoch + shift) + start),
        logged.epoch
    )::bigint as step,
    if(clashes and split is not null, split || '/' || name, name) as name,
    value,
    source,
    logged.step is null and pace is null as is_epoch,
    logged.step is not null as has_step,
    rank,
    logged.epoch,
    (rank, resumed_at, recorded) as precedence,
    split is not distinct from 'scored' as is_scored
from logged
left join clashing using (run, name)
left join logger_clocks using (run)
left join epoch_clocks using (run)
left join ends on ends.run = logged.run and ends.epoch = logged.epoch + shift
union all
select run, step, key, value::double, 'checkpoint', false, false, 0, null, (0, 0, 0), false
from stored('facts')
where kind = 'metric' and not starts_with(run, 'base:');

create macro is_incidental(run, key, value) as
regexp_matches(lower(key), getvariable('incidental_key'))
or regexp_matches(value, getvariable('path_value'))
or (value = regexp_extract(run, '[^/]*$') and try_cast(value as double) is null and key ilike '%name%');

create macro family_of(name) as regexp_replace(name, '(^|\.)\d+\.', '\1*.');

create macro layer_of(name) as
case when name not like '#%' then try_cast(regexp_extract(name, '(?:^|\.)(\d+)\.', 1) as bigint) end;

create macro diff_statistics(table_name) as table
select
    kind,
    run_a,
    step_a,
    run_b,
    step_b,
    role,
    name,
    layer_of(name) as layer,
    family_of(name) as family,
    is_buffer,
    is_slice,
    numel,
    l1,
    sqrt(sq) as l2,
    linf,
    sqrt(sq) / nullif(sqrt(sq_a), 0) as rel_l2,
    cosine_of(dot, sq_a, sq_b) as cosine,
    n_changed,
    sqrt(sq_a) as l2_a,
    sqrt(sq_b) as l2_b,
    sqrt(if(not is_cast, sq, sq_beyond_cast)) as l2_beyond_cast,
    if(not is_cast, n_changed, n_beyond_cast) as n_beyond_cast,
    version
from stored(table_name)
where kind <> 'relative';

create macro moment_statistics(table_name) as table
with corrected as (
    select
        run, step, version, name, is_slice, numel, named_by, optimizer_step, lr, optimizer,
        m_sq, v_sum, update_sq, weight_sq, n_eps, n_positive,
        nullif(1 - pow(beta1, optimizer_step), 0) as first_correction,
        nullif(abs(1 - pow(beta2, optimizer_step)), 0) as second_correction,
        (1 - beta1) / (1 + beta1) as noise_floor,
        m_sq / pow(first_correction, 2) / nullif(v_sum / second_correction, 0) as ratio,
        sqrt(second_correction * update_sq / nullif(numel, 0)) / first_correction as update_rms
    from stored(table_name)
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
    n_eps / nullif(n_positive, 0) as eps_dominated_frac,
    optimizer,
    version
from corrected;

create macro tensor_statistics(table_name) as table
select
    run,
    step,
    role,
    name,
    layer_of(name) as layer,
    family_of(name) as family,
    is_buffer,
    is_slice,
    shape::bigint[] as shape,
    dtype,
    numel,
    l1,
    sqrt(sq) as l2,
    "sum" / nullif(numel, 0) as mean,
    sqrt(greatest(centred_sq, centred_sq * 0) / nullif(numel, 0)) as std,
    case when numel > 0 then "min" end as "min",
    case when numel > 0 then "max" end as "max",
    n_zero,
    n_nonfinite,
    format('{:016x}', digest) as digest,
    version
from stored(table_name)
where not starts_with(run, 'base:');

create macro moment_sums(chosen) as table
select
    run,
    step,
    sum(each.exp_avg_l2) as exp_avg_l2_sum,
    sum(each.exp_avg_sq_mean) as exp_avg_sq_mean_sum,
    sqrt(sum(each.exp_avg_l2 * each.exp_avg_l2)) as exp_avg_l2,
    sum(each.exp_avg_sq_mean * numel) / sum(numel) as exp_avg_sq_mean,
    sqrt(sum(each.update_rms * each.update_rms * numel) / sum(numel)) as update_rms,
    sum(each.eps_dominated_frac * numel) / sum(numel) as eps_dominated_frac
from query_table(chosen) as each
group by run, step;

create macro incomplete_beta(x, a, b) as
exp(a * ln(x) + b * ln(1 - x) + lgamma(a + b) - lgamma(a) - lgamma(b)) / a / list_reduce(
    range(24, -1, -1)::double[],
    lambda rest, m: 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        / (1 + (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)) / rest),
    1::double
);

create macro student_p(t, freedom) as
case
    when t = 0 then 1
    when isinf(t) then 0
    when t * t > 3 * freedom / (freedom + 2) then incomplete_beta(freedom / (freedom + t * t), freedom / 2, 0.5)
    else 1 - incomplete_beta(t * t / (freedom + t * t), 0.5, freedom / 2)
end;

create macro student_point(alpha, freedom) as
list_reduce(
    range(5)::double[],
    lambda guess, turn: list_transform(
        [student_p(guess, freedom)],
        lambda tail: guess * exp(ln(tail / alpha) * tail / (2 * guess * exp(
            lgamma((freedom + 1) / 2) - lgamma(freedom / 2) - ln(freedom * pi()) / 2 - (freedom + 1) / 2 * ln(1 + guess * guess / freedom)
        )))
    )[1],
    sqrt(freedom * (pow(alpha, -2 / freedom) - 1))
);

create macro with_q(tests) as table
with ranked as (
    select *, count(p) over together as n_tested, p * n_tested / count(p) over (together order by p) as scaled
    from query_table(tests)
    window together as (partition by step, metric, family)
)

select * exclude (scaled), if(p is null, null, min(scaled) over (partition by step, metric, family order by p desc)) as q
from ranked;

create macro digits(x) as coalesce(format('{:.3g}', x::double), 'unknown');

create macro selects(selector, name) as
regexp_extract(name, '\[[-\d:,.]*\]$') = replace(regexp_extract(selector, '\[.*'), ' ', '')
and (
    contains(split_part(name, '[', 1), trim(split_part(selector, '[', 1)))
    and not regexp_matches(selector, '[*?]')
    or split_part(name, '[', 1) glob trim(split_part(selector, '[', 1))
    or split_part(name, '[', 1) glob '*.' || trim(split_part(selector, '[', 1))
);

create macro divergence_by(selector) as table
with named as (
    select name
    from (select distinct name from stored('tensors') where role = 'weight')
    where selects(selector, name)
)

select
    run_a,
    run_b,
    step_a as step,
    count(*) as n_tensors,
    sqrt(sum(sq)) as l2,
    sum(sqrt(sq)) as l2_sum,
    sum(l1) as l1,
    cosine_of(sum(dot), sum(sq_a), sum(sq_b)) as cosine,
    sum(cosine_of(dot, sq_a, sq_b)) as cosine_sum
from stored('diffs')
where
    kind = 'cross_run' and role = 'weight' and (not is_buffer or name = selector)
    and name in (select name from named)
    and case
        when exists (from named) then true
        else error('the selector ' || selector || ' matches no tensor. A slice must have been scanned with --slice.')
    end
group by run_a, run_b, step_a;

create macro estimate_distance(run_a, step_a, run_b, step_b) as table
select
    sketch_distance(a, b) as l2,
    sketch_distance(a, b) / sqrt(2 * len(a.sums)) as std_error,
    true as is_estimate,
    case
        when a.run is null then format('no complete checkpoint of {} at step {} was scanned', run_a, step_a)
        when b.run is null then format('no complete checkpoint of {} at step {} was scanned', run_b, step_b)
        when a.basis <> b.basis then 'the two have different sets of tensors'
    end as note
from (select 1)
left join (from sketches where run = run_a and step = step_a) as a on true
left join (from sketches where run = run_b and step = step_b) as b on true;

create macro similarity_statistics(table_name) as table
select
    least(run, coalesce(training, since_run)) as run_a,
    greatest(run, coalesce(training, since_run)) as run_b,
    step, name, cka, aligned_cosine, chance_cosine, cosine, n_anchors, place, reason, version
from stored(table_name)
left join later_parts on folder = since_run;

create macro spectrum_statistics(table_name) as table
with squared as (
    select
        run, step, version, name, target, singular_values, is_exact, nullif(sq, 0) as sq,
        list_transform(singular_values, lambda x: x * x) as energies
    from stored(table_name)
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
    not is_exact as is_estimate,
    version
from squared;

set variable parts = map {
'non_finite_tensors': $sql$non_finite_tensors as materialized (
select run, step, role, name, numel, n_nonfinite
from stored('tensors') as own
where
    n_nonfinite > 0 and not is_slice and not starts_with(run, 'base:')
    and (not is_buffer or isnan(l1) or contains(name, 'running_') or exists (
        from stored('tensors') as earlier
        where earlier.run = own.run and earlier.name = own.name and earlier.step < own.step and not earlier.is_buffer
    ))
)$sql$,
'role_totals': $sql$role_totals as materialized (
select
    run, step, role,
    count(*) as n_tensors,
    count(*) filter (numel = 0) as n_empty,
    sum(numel)::bigint as numel,
    sum(n_zero)::bigint as n_zero,
    sum(sq) as sq,
    bit_xor(hash(name || ' ' || digest)) as digest,  -- as text, or two tensors with one digest would cancel out
    min(case when dtype in ('bfloat16', 'float16') then 16 when dtype like 'float8%' then 8 else 32 end) as bits
from stored('tensors')
where not is_buffer and not is_slice and not starts_with(run, 'base:')
group by all
)$sql$,
'finite_checkpoints': $sql$finite_checkpoints as materialized (
select
    run, step, digest, lr, optimizer_step, layout,
    if(digest is null or parameters is null, step, min(step) over (partition by run, parameters, digest is null)) as first_seen
from scanned
left join (select run, step, digest as parameters from role_totals where role = 'weight') using (run, step)
left join (select run, min(step) as non_finite_from from non_finite_tensors group by run) using (run)
where non_finite_from is null or step < non_finite_from
)$sql$,
'lone_pairs': $sql$lone_pairs as materialized (
with lone as (
    select run from scanned group by run having count(*) = 1
)

select
    run_a,
    run_b,
    sqrt(sum(sq)) as l2,
    sqrt(sum(sq_a)) as l2_a,
    sqrt(sum(sq_b)) as l2_b,
    median(cosine_of(centred_dot, centred_sq_a, centred_sq_b)) filter (is_matrix) as correlation
from stored('diffs')
semi join (
    from stored('pairs')
    where kind in ('cross_run', 'relative') and list_contains(measured, '*') and run_a in (from lone) and run_b in (from lone)
) using (kind, run_a, run_b)
where kind in ('cross_run', 'relative') and role = 'weight' and not is_buffer and not is_slice
group by all
)$sql$,
'own_diffs': $sql$own_diffs as materialized (
select run_b as run, * from whole_model(['previous', 'initial', 'base'])
)$sql$,
'drift': $sql$drift as materialized (
select run, step_b as step, step_a as since_step, l2, rel_l2, cosine, is_estimate, l2_beyond_cast
from own_diffs
where kind = 'initial'
)$sql$,
'metric_kinds': $sql$metric_kinds as materialized (
with behaviours as (
    select
        run, name, count(distinct step) as n, bool_or(is_epoch) as is_epoch, bool_or(is_scored) as is_scored,
        min(value) < 0 and max(abs(value)) < 1e-6 as is_rounding_noise,
        bool_and(value > 0 and value = pow(2, round(log2(greatest(value, 1e-300))))) and max(value) >= 256 as is_in_doublings,
        count(distinct value) filter (saved.lr is not null) > 1 as has_saved_rates
    from placed_metrics()
    left join (select distinct run as its_run, lr from scanned where lr > 0) as saved on its_run = run and lr = value
    group by run, name
),

labelled as (
    select run, key[len('metric:') + 1:] as name, value as label from stored('labels') where starts_with(key, 'metric:')
),

named as (
    select
        *,
        kind_by_name(regexp_replace(name, '^scored/', '')) as by_name,
        case
            when has_word(name, 'test') then 'test'
            when is_scored and not has_word(name, 'train(ing)?') or label = 'validation_loss' or has_word(name, 'val(id(ation)?)?(loss)?|eval(uation)?|dev|metrics|held_?out') then 'validation'
            else 'training'
        end as data,
        has_word(name, 'best') as is_record,  -- the best so far, and not this step's
        has_word(name, '(d|g|disc|gen|discriminator|generator|adv|critic|policy|value|actor|td|q\w?)[_/]loss|loss[_/](d|g|disc|gen)') as has_a_moving_target
    from behaviours
    left join labelled using (run, name)
),

kinds as (
    select
        *,
        case
            when label is not null then label
            when is_scored and by_name = 'training_loss' and data <> 'training' then 'validation_loss'
            when by_name = 'reward' and bool_or(has_word(name, 'chosen|margins?')) over of_run then 'other'
            when by_name = 'loss_term' and not has_a_moving_target and count(*) filter (contains(by_name, 'loss') and by_name <> 'loss_scale') over of_data = 1
                then if(data = 'training', 'training_loss', 'validation_loss')
            when by_name = 'other' and has_saved_rates then 'rate'
            when by_name = 'other' and is_in_doublings and has_word(name, 'scale') then 'loss_scale'
            else by_name
        end as kind
    from named
    window of_run as (partition by run), of_data as (partition by run, data)
),

directed as (
    select
        *,
        case
            when kind not in ('training_loss', 'validation_loss', 'loss_term') or label like '%loss' then better_of(kind)
            when is_scored then 'min'
            when is_rounding_noise or bool_or(has_a_moving_target or kind = 'reward' and n > 1) over (partition by run) then null
            else 'min'
        end as better,
        400 * is_epoch::int + 200 * is_record::int + 100 * (data <> 'validation')::int + case
            when kind = 'reward' then if(len(regexp_extract_all(name, '/')) > 1, 6, 0)  -- such as rewards/format/mean
            when kind in ('training_loss', 'validation_loss') then if(label is null, coalesce(loss_rank(name), 5), 0)
            else 9
        end as merit
    from kinds
)

select
    run, name, kind, better, data,
    case
        when label is not null then 'label'
        when kind <> by_name or better is null and kind in ('training_loss', 'validation_loss', 'loss_term') then 'behaviour'
        else 'name'
    end as known_by,
    kind not in ('other', 'loss_term') and not is_record and not is_epoch
    and row_number() over (partition by run, kind order by label is null, n = 1, merit, length(name), name) = 1 as is_main,
    merit, n, is_epoch
from directed
)$sql$,
'curves': $sql$curves as materialized (
select run, step, name, value, kind, better, data, is_main, merit, epoch, source = 'checkpoint' as is_saved
from placed_metrics() as placed
inner join metric_kinds using (run, name)
where kind <> 'other' and not placed.is_epoch
qualify row_number() over (partition by run, step, name order by precedence desc) = 1
)$sql$,
'learning_rates': $sql$learning_rates as materialized (
with logged as (
    from curves where kind = 'rate' and isfinite(value)
),

highest as (
    select run, arg_max(name, (value, -length(name), name)) as name from logged group by run
)

select run, step, value as lr
from logged
inner join highest using (run, name)
union all
select run, step, lr
from scanned
anti join highest using (run)
where lr is not null
)$sql$,
'peak_rates': $sql$peak_rates as materialized (
select run, max(lr) as peak, bool_or(is_cyclic) as is_cyclic
from (
    select run, lr, false as is_cyclic from scanned
    union all
    select run, lr, false from learning_rates
    union all
    select run, try_cast(regexp_extract(value, '[\d.e-]+') as double), false
    from stored('facts')
    where key like 'optimizer%.initial_lr' or key like 'optimizer%.max_lr' or key like 'scheduler%.max_lrs'
    union all
    select run, null, true from stored('facts') where key like 'scheduler%.T_0' or key like 'scheduler%.step_ratio'
)
group by run
)$sql$,
'usable_checkpoints': $sql$usable_checkpoints as materialized (
select run, step, digest, lr, optimizer_step, layout
from finite_checkpoints
where step = first_seen
)$sql$,
'moves': $sql$moves as materialized (
with measured as (
    select
        b.run, b.step, step_a, a.first_seen as since, b.step - a.first_seen as length, learnt as l2, is_estimate,
        a.lr as lr_a, b.lr as lr_b, b.optimizer_step - a.optimizer_step as n_updates
    from own_diffs
    inner join finite_checkpoints as a on a.run = run_a and a.step = step_a
    inner join usable_checkpoints as b on b.run = run_b and b.step = step_b
    where kind = 'previous' and l2 > 0
),

logged as (
    select rates.run, measured.step, avg(lr) as logged_rate, max(lr) as logged_top
    from learning_rates as rates
    asof join measured on measured.run = rates.run and rates.step <= measured.step
    where rates.step > since
    group by all
    having count(*) > 2
)

select
    run, step, step_a, since, length, l2, is_estimate, n_updates, lr_a, lr_b,
    row_number() over by_step as position,
    logged_rate,
    coalesce(logged_rate, (lr_a + lr_b) / 2) as rate,
    case
        when logged_rate is not null then (logged_rate + logged_top) / 2
        when is_cyclic or lr_b > lr_a and bool_or(lr_b < lr_a) over by_step then peak
        when lr_b > lr_a and lead(lr_b <= lr_a, 1, true) over by_step or lr_b < lr_a and lag(lr_b > lr_a) over by_step then peak
        else rate
    end as top_rate
from measured
left join logged using (run, step)
left join peak_rates using (run)
window by_step as (partition by run order by step)
)$sql$,
'sketch_heads': $sql$sketch_heads as not materialized (
select run, step, sums[:128] as head from sketches
)$sql$,
'likely_parents': $sql$likely_parents as materialized (
with starts as materialized (
    select run, step, head, next_step, pace, step / length as n_intervals
    from (select run, min(step) as step from usable_checkpoints group by run having min(step) > 0)
    inner join sketch_heads using (run, step)
    left join (select run, step as next_step, length, l2 as pace from moves where position = 1) using (run)
),

travellers as materialized (
    select starts.run, other.run as parent, list_distance(starts.head, other.head) as far
    from starts
    cross join (
        select run, head, reach
        from (select run, any_value(since_step) as step, max(l2) as reach from drift where isfinite(l2) group by run)
        inner join sketch_heads using (run, step)
    ) as other
    where other.run <> starts.run and far * sqrt(4096 / 128) < 2.6 * reach
),

nearest as materialized (
    select run, parent, theirs.step as parent_step, starts.step, next_step, pace, n_intervals
    from travellers
    inner join starts using (run)
    inner join (select run as parent, step, head from sketch_heads semi join usable_checkpoints using (run, step)) as theirs using (parent)
    where list_distance(starts.head, theirs.head) < 0.65 * far
    qualify row_number() over (partition by run order by list_distance(starts.head, theirs.head), parent, theirs.step) <= 8
),

needed as materialized (
    select *, min(step) over (partition by run) = step as is_first
    from sketches
    where run in (select unnest([run, parent]) from nearest)
),

measured as (
    select nearest.*, sketch_distance(ours, theirs) as gap, sketch_distance(ours, origin) as far, sketch_distance(later, theirs) as next_gap
    from nearest
    inner join needed as ours using (run, step)
    inner join needed as theirs on theirs.run = parent and theirs.step = parent_step
    inner join needed as origin on origin.run = parent and origin.is_first
    left join needed as later on later.run = nearest.run and later.step = next_step
    where gap < 0.5 * far
    qualify row_number() over (partition by nearest.run order by gap, parent, parent_step) = 1
)

select run, parent, parent_step, step
from measured
left join (select run, step_b as step, min(learnt) as from_base from own_diffs where kind = 'base' group by all) using (run, step)
where parent_step <> step and (gap > 0.5 * from_base) is not true
    and (pace is null or next_gap > gap and gap between 0.25 * pace * least(1, n_intervals) and 4 * pace * greatest(1, n_intervals))
)$sql$,
'resumes': $sql$resumes as not materialized (
select
    coalesce(kept.training, run) as run,
    kept.run as folder,
    step,
    coalesce(later_parts.training, since_run) as parent,
    since_step as parent_step,
    kept.training is null as is_branch,
    evidence
from by_folder('resumes') as kept
left join later_parts on later_parts.folder = since_run
)$sql$,
'thresholds': $sql$thresholds as not materialized (
select
    coalesce(getvariable('shared_init_correlation'), 0.3)::double as shared_init_correlation,
    coalesce(getvariable('spike_factor'), 2)::double as spike_factor,
    coalesce(getvariable('eps_share'), 0.5)::double as eps_share,
    coalesce(getvariable('outlier_min_runs'), 4)::double as outlier_min_runs,
    coalesce(getvariable('outlier_deviations'), 5)::double as outlier_deviations,
    coalesce(getvariable('outlier_weight_ratio'), 1.25)::double as outlier_weight_ratio,
    coalesce(getvariable('outlier_moment_ratio'), 3)::double as outlier_moment_ratio,
    coalesce(getvariable('min_seeds'), 3)::double as min_seeds,
    coalesce(getvariable('min_effect'), 0)::double as min_effect,
    coalesce(getvariable('outlier_drift_ratio'), 2)::double as outlier_drift_ratio,
    coalesce(getvariable('state_margin'), 1.05)::double as state_margin,
    coalesce(getvariable('drift_fall'), 0.2)::double as drift_fall,
    coalesce(getvariable('ema_jump'), 2.5)::double as ema_jump,
    coalesce(getvariable('loss_rise'), 3)::double as loss_rise,
    coalesce(getvariable('max_q'), 0.05)::double as max_q,
    coalesce(getvariable('rerun_gap'), 0.05)::double as rerun_gap
)$sql$,
'parents': $sql$parents as materialized (
with starts as (
    select run, min(step) as step, arg_min_null(digest, step) as digest from scanned group by run
),

reached as (
    select run as parent, min(scanned.step) as parent_step, scanned.digest, any_value(starts.step) as first_step
    from scanned
    inner join starts using (run)
    where scanned.digest is not null and scanned.step > 0
    group by run, scanned.digest
),

equal as (
    select run, parent, parent_step, step, first_step
    from starts
    inner join reached using (digest)
    where parent <> run and (parent_step > first_step or step = 0)
),

based as (
    select run_b as run, run_a as parent, step_b as step, any_value(base.digest) as digest, sum(n_changed) = 0 as is_equal
    from stored('diffs')
    semi join starts on starts.run = run_b and starts.step = step_b
    inner join stored('checkpoints') as base on base.run = run_a
    cross join thresholds
    where kind = 'base' and role = 'weight' and not is_buffer and not is_slice
    group by run_b, run_a, step_b
    having is_equal or median(cosine_of(centred_dot, centred_sq_a, centred_sq_b)) filter (is_matrix) > any_value(shared_init_correlation)
),

candidates as (
    select run, parent, parent_step, step, true as is_equal, (1, first_step) as rank from equal
    union all
    select run, parent, parent_step, step, false, (1, 0) from resumes where is_branch
    union all
    select run, reached.parent, parent_step, step, is_equal, (2, first_step)
    from based
    inner join reached using (digest)
    where reached.parent <> run and run not in (select parent from equal) and step = 0
    union all
    select run, parent, parent_step, step, false, (3, 0) from likely_parents
    union all
    select run, parent, 0, step, is_equal, (if(is_equal, 3, 4), -1)
    from based
    where run not in (select parent from reached where reached.digest = based.digest)
)

select run, parent, parent_step, candidates.step, is_equal
from starts
left join candidates using (run)
qualify row_number() over (partition by run order by rank, parent) = 1
)$sql$,
'config_versions': $sql$config_versions as not materialized (
select coalesce(training, run) as run, greatest(step, resumed_at + 1) as step, key, value, source, is_shared
from by_folder('config_files')
inner join (select run, max(step) as last_step from by_folder('checkpoints') group by run) using (run)
left join later_parts on folder = run
where step <= last_step
)$sql$,
'run_configs': $sql$run_configs as materialized (
with own as (
    from stored('configs')
    where not starts_with(run, 'base:')
    qualify step = max(step) over (partition by run)
)

select run, key, value, false as is_shared
from own
union all
select run, key, value, is_shared
from (from config_versions qualify step = max(step) over (partition by run))
anti join own using (run, key)
)$sql$,
'configs': $sql$configs as materialized (
select run, key, value
from run_configs
)$sql$,
'config_cohorts': $sql$config_cohorts as materialized (
with models as (
    select run, arg_max(architecture, step) as architecture
    from scanned
    group by run
),

essential as (
    select run, key, value
    from configs
    where key not in (select key from configs where is_incidental(run, key, value))
),

distinguishing as (
    select key, count(*) < (select count(*) from models) as is_partial
    from essential
    group by key
    having count(distinct value) > 1 or is_partial
)

select
    models.run,
    models.architecture,
    list(key || '=' || value order by is_partial, length(key), key) filter (key is not null) as parts
from models
left join (select run, key, value, is_partial from essential inner join distinguishing using (key)) using (run)
group by all
)$sql$,
'compared': $sql$compared as not materialized (
select run_a, run_b, step_a as step from stored('pairs') where kind = 'cross_run'
)$sql$,
'optimizer_cohorts': $sql$optimizer_cohorts as materialized (
with config_group as (
    select run, dense_rank() over (order by architecture, parts) as config_group from config_cohorts
),

saved as (
    select run, step, key, value, regexp_extract(key, '[^.]*$') as word
    from stored('facts')
    where kind = 'optimizer' and regexp_matches(key, '\.(initial_lr|lr|weight_decay|betas|eps|momentum|nesterov|amsgrad)$')
),

plateaus as (
    select run, step
    from stored('facts')
    where kind = 'scheduler' and regexp_matches(key, '\.(patience|last_epoch)$')
    group by run, step
    having max(try_cast(value as double)) filter (key like '%last_epoch') > max(try_cast(value as double)) filter (key like '%patience')
),

spellings (word, pattern) as (
    values ('lr', 'lr|learning_rate'), ('initial_lr', 'lr|learning_rate'), ('weight_decay', 'weight_decay|wd'),
    ('betas', 'betas|beta1|beta2'), ('eps', 'eps|epsilon'), ('momentum', 'momentum'), ('nesterov', 'nesterov'), ('amsgrad', 'amsgrad')
),

shown as (
    select config_group, word
    from run_configs
    inner join config_group using (run)
    inner join (select word, unnest(string_split(pattern, '|')) as spelling from spellings)
        on ends_with('_' || replace(lower(key), '.', '_'), '_' || spelling)
    where not is_shared
),

chosen as (
    select config_group, run, step, replace(key, 'initial_lr', 'lr') as key, value, word
    from saved
    inner join config_group using (run)
    where word <> 'lr' or (run, step) not in (select (run, step) from plateaus)
    qualify word <> 'lr' or not bool_or(word = 'initial_lr') over (partition by run)
),

compared as (
    select config_group, step as compared_step
    from chosen
    group by config_group, step
    qualify row_number() over (partition by config_group order by count(distinct run) desc, step) = 1
),

by_run as (
    select
        config_group, run, key,
        any_value(value) filter (step = compared_step) as there,
        arg_min(value, step) as first,
        count(distinct value) > 1 as moves,
        count(*) > 1 or bool_or(word not in ('lr', 'betas', 'momentum')) as would_show_it
    from chosen
    inner join compared using (config_group)
    anti join shown using (config_group, word)
    group by config_group, run, key
),

known as (
    select config_group, run, key, coalesce(there, if(bool_or(would_show_it) over same and not bool_or(moves) over same, first, null)) as value
    from by_run
    window same as (partition by config_group, key)
),

distinguishing as (
    from known
    where value is not null
    qualify count(distinct value) over (partition by config_group, key) > 1
)

select
    run,
    list(key || '=' || value order by key) as optimizer_parts,
    list_sort(list(distinct regexp_extract(key, '[^.]*$') || '=' || value)) as names
from distinguishing
group by run
)$sql$,
'default_cohorts': $sql$default_cohorts as materialized (
with named as (
    select
        run,
        (architecture, parts, optimizer_parts) as setting,
        coalesce(nullif(array_to_string(list_concat(parts, names)[1:3], ' '), ''), 'all') as name
    from config_cohorts
    left join optimizer_cohorts using (run)
)

select
    run,
    case
        when count(distinct setting) over (partition by name) = 1 then name
        else name || ' #' || dense_rank() over (partition by name order by setting)
    end as cohort
from named
)$sql$,
'runs': $sql$runs as materialized (
with spans as (
    select run, count(*) as n_checkpoints, min(step) as first_step, max(step) as last_step
    from scanned
    group by run
),

labelled as (
    select run, any_value(value) filter (key = 'cohort') as cohort, any_value(value) filter (key = 'seed') as seed
    from stored('labels')
    group by run
),

configured as (
    select run, arg_min(value, (length(key), key)) as seed
    from configs
    where
        regexp_matches(lower(key), '(^|\.)((random|manual|rng|global|torch|rank_zero)_)?seed(_everything)?$')
        and try_cast(value as bigint) is not null
    group by run
),

described as (
    select
        run, labelled.cohort as label, default_cohorts.cohort, n_checkpoints, first_step, last_step,
        try_cast(coalesce(labelled.seed, configured.seed, regexp_extract(lower(run), 'seed[-_=]?(\d+)', 1)) as bigint) as seed
    from spans
    inner join default_cohorts using (run)
    left join labelled using (run)
    left join configured using (run)
),

judged as (
    select
        *,
        n_checkpoints = 1 and label is null
        and last_step not in (select step from scanned where step > 0 group by step having count(*) > 1)
        and (seed is null or count(distinct seed) over (partition by cohort) = 1) as stands_alone
    from described
)

select
    run,
    coalesce(label, if(stands_alone and count(*) over (partition by cohort) > 1, run, cohort)) as cohort,
    seed,
    n_checkpoints,
    first_step,
    last_step,
    stands_alone
from judged
)$sql$,
'relations': $sql$relations as materialized (
with shared as (
    select
        a.run as run_a,
        b.run as run_b,
        count(*) as n_shared_steps,
        max(step) filter (a.digest = b.digest) as last_equal_step,
        min(step) filter (a.digest <> b.digest) as first_unequal_step
    from usable_checkpoints as a
    inner join usable_checkpoints as b using (step)
    where a.run < b.run and a.digest is not null and b.digest is not null
    group by all
),

first_compared as (
    select kind, run_a, run_b, min(step_a) as step_a
    from stored('pairs')
    semi join usable_checkpoints as a on a.run = run_a and a.step = step_a
    semi join usable_checkpoints as b on b.run = run_b and b.step = step_b
    where kind = 'cross_run' and list_contains(measured, '*')
    group by all
),

correlated as (
    select run_a, run_b, median(cosine_of(centred_dot, centred_sq_a, centred_sq_b)) as correlation
    from stored('diffs')
    semi join first_compared using (run_a, run_b, step_a)
    where kind = 'cross_run' and role = 'weight' and is_matrix and not is_buffer and not is_slice
    group by all
),

correlations as (
    from correlated
    union all
    select least(run_a, run_b), greatest(run_a, run_b), correlation
    from lone_pairs
    where isfinite(l2) and (least(run_a, run_b), greatest(run_a, run_b)) not in (select (run_a, run_b) from correlated)
),

names as (
    select
        run, coalesce(max(step) filter (first_seen = step), 0) as last_step, count(*) as n, any_value(parent) as parent,
        run in (select run from runs where stands_alone) as stands_alone
    from scanned
    left join finite_checkpoints using (run, step)
    left join (select run, parent from parents) using (run)
    group by run
),

judged as (
    select
        a.run as run_a, b.run as run_b, n_shared_steps, last_equal_step, first_unequal_step, correlation,
        case
            when last_equal_step > first_unequal_step then 'unknown'
            when first_unequal_step is null and (
                last_equal_step = a.last_step and last_equal_step = b.last_step
                or last_equal_step > 0 and last_equal_step = a.last_step and (n_shared_steps > 1 or a.n = 1)
                or last_equal_step > 0 and last_equal_step = b.last_step and (n_shared_steps > 1 or b.n = 1)
            ) then 'identical'
            when last_equal_step > 0 and first_unequal_step is not null then 'fork'
            when a.parent = b.run or b.parent = a.run then 'descendant'
            when last_equal_step is null and correlation > shared_init_correlation
                and (a.stands_alone or b.stands_alone or n_shared_steps is null) then 'related'
            when first_unequal_step is null and (n_shared_steps is not null or correlation is null) then 'unknown'
            when last_equal_step = 0 or correlation > shared_init_correlation then 'shared_init'
            when correlation is not null then 'independent'
            else 'unknown'
        end as relation
    from names as a
    inner join names as b on a.run < b.run
    left join shared on shared.run_a = a.run and shared.run_b = b.run
    left join correlations on correlations.run_a = a.run and correlations.run_b = b.run
    cross join thresholds
)

select
    run_a,
    run_b,
    relation,
    last_equal_step,
    case when relation in ('fork', 'shared_init') then first_unequal_step end as first_divergent_step,
    coalesce(n_shared_steps, 0) as n_shared_steps,
    correlation
from judged
)$sql$,
'shared_starts': $sql$shared_starts as materialized (
with firsts as (
    select run, cohort, step, run = min(run) over (partition by cohort) as leads
    from (select run, min(step) as step from usable_checkpoints group by run)
    inner join runs using (run)
),

sizes as materialized (
    select run, sum(numel) as numel, sum(centred_sq) as centred_sq
    from stored('tensors')
    semi join firsts using (run, step)
    where role = 'weight' and not is_buffer and not is_slice
    group by run
),

unknown as materialized (
    select run_a, run_b
    from relations
    inner join firsts as a on a.run = run_a
    inner join firsts as b on b.run = run_b
    where relation = 'unknown' and (a.cohort = b.cohort or a.leads and b.leads)
),

needed as materialized (
    from sketches
    inner join sizes using (run)
    semi join (from firsts where run in (select unnest([run_a, run_b]) from unknown)) using (run, step)
),

estimated as (
    select
        run_a, run_b,
        cosine_of((a.centred_sq + b.centred_sq - pow(sketch_distance(a, b), 2)) / 2, a.centred_sq, b.centred_sq) as estimate
    from unknown
    inner join needed as a on a.run = run_a
    inner join needed as b on b.run = run_b
    where a.basis = b.basis
)

select
    run_a,
    run_b,
    case
        when last_equal_step is not null or relation = 'descendant' then true
        when coalesce(correlation, estimate) <= shared_init_correlation then false
        when coalesce(correlation, estimate) between 4 / sqrt(numel) and 1 then true
    end as is_shared
from relations
left join estimated using (run_a, run_b)
left join sizes on sizes.run = run_a
cross join thresholds
)$sql$,
'weight_changes': $sql$weight_changes as not materialized (
select * replace (coalesce(sq_beyond_cast, sq) as sq, coalesce(n_beyond_cast, n_changed) as n_changed)
from stored('diffs')
where role = 'weight'
)$sql$,
'agreement': $sql$agreement as not materialized (
with based as (
    select run_b as run, max(run_a) as base
    from (select kind, run_a, run_b from stored('pairs') union select kind, run_a, run_b from stored('missing_pairs'))
    where kind = 'base'
    group by run_b
),

starts as (
    select a.run as run_a, b.run as run_b, base as start_a, base as start_b, 0 as start_step, -1 as after_step, base as since
    from based as a
    inner join based as b using (base)
    where a.run < b.run
    union all
    select a.run, b.run, a.run, a.run, min(step), min(step), 'step ' || min(step)
    from scanned as a
    inner join scanned as b using (step, digest)
    where a.run < b.run
    group by a.run, b.run
),

chosen as (
    from starts
    qualify row_number() over (partition by run_a, run_b order by after_step) = 1
    union all
    select run_a, run_b, run_a, run_b, min(a.step), min(a.step), 'step ' || min(a.step) || ', the first that both saved'
    from shared_starts
    anti join starts using (run_a, run_b)
    inner join scanned as a on a.run = run_a
    inner join scanned as b on b.run = run_b and b.step = a.step
    where is_shared
    group by run_a, run_b
),

recast as (
    select distinct run_b as run from stored('diffs') where kind = 'base' and is_cast
),

estimated as (
    select
        run_a, run_b, a.step, since, true as is_estimate,
        pow(sketch_distance(a, from_a), 2) as sq_a,
        pow(sketch_distance(b, from_b), 2) as sq_b,
        pow(sketch_distance(a, from_b), 2) + pow(sketch_distance(b, from_a), 2)
            - pow(sketch_distance(a, b), 2) - pow(sketch_distance(from_a, from_b), 2) as twice_dot
    from chosen
    inner join sketches as from_a on from_a.run = start_a and from_a.step = start_step
    inner join sketches as from_b on from_b.run = start_b and from_b.step = start_step and from_b.basis = from_a.basis
    inner join sketches as a on a.run = run_a and a.step > after_step and a.basis = from_a.basis
    inner join sketches as b on b.run = run_b and b.step = a.step and b.basis = from_a.basis
    where after_step >= 0 or run_a not in (from recast) and run_b not in (from recast)
),

weights as (
    from weight_changes where not is_buffer and not is_slice
),

measured as (
    select chosen.run_a, chosen.run_b, ab.step_a as step, since, false, sum(a.sq), sum(b.sq), sum(a.sq + b.sq - ab.sq)
    from chosen
    inner join weights as ab on ab.kind = 'cross_run' and ab.run_a = chosen.run_a and ab.run_b = chosen.run_b
    inner join weights as a on a.kind = 'base' and (a.run_a, a.run_b, a.step_b, a.name) = (start_a, ab.run_a, ab.step_a, ab.name)
    inner join weights as b on b.kind = 'base' and (b.run_a, b.run_b, b.step_b, b.name) = (start_b, ab.run_b, ab.step_b, ab.name)
    group by all
)

select run_a, run_b, step, cosine_of(twice_dot / 2, sq_a, sq_b) as cosine, since, is_estimate
from (from estimated union all from measured)
qualify row_number() over (partition by run_a, run_b, step order by is_estimate desc) = 1
)$sql$,
'change_kinds': $sql$change_kinds as not materialized (
select run, step, name, change, rank, amount, detail
from stored('change_kinds')
)$sql$,
'checkpoints': $sql$checkpoints as materialized (
with whole as (
    select run, step, name, value, is_saved, (kind <> 'training_loss', merit % 100, name) as place
    from curves
    where kind in ('training_loss', 'validation_loss') and not has_word(name, 'best')
),

logged as (
    select run, step, name, value, step - lag(step, 1, 0) over (partition by run order by step) as gap
    from (from whole where not is_saved qualify rank() over (partition by run order by place) = 1)
),

own as (
    select run, step, arg_min({'value': value, 'name': name, 'step': step}, place) as loss
    from whole
    group by run, step
),

chosen as (
    select
        scanned.*,
        case
            when loss_name is not null then {'value': scanned.loss, 'name': loss_name, 'step': scanned.step}
            when scanned.step - logged.step < greatest(gap, 1) and (scanned.loss is null or logged.step = scanned.step)
                then {'value': logged.value, 'name': logged.name, 'step': logged.step}
            when scanned.loss is not null then {'value': scanned.loss, 'name': null, 'step': scanned.step}
            else own.loss
        end as found
    from scanned
    left join own using (run, step)
    asof left join logged on logged.run = scanned.run and scanned.step >= logged.step
)

select
    run,
    step,
    path,
    layout,
    bytes,
    lr,
    found.value as loss,
    optimizer_step,
    digest,
    complete,
    architecture,
    found.name as loss_name,
    found.step as loss_step,
    epoch
from chosen
)$sql$,
'originals': $sql$originals as materialized (
with recursive contents as (
    select run, step, digest
    from scanned
    where complete
    union all
    select run, step, bit_xor(hash(name, digest))::varchar
    from stored('tensors')
    semi join (from scanned where not complete) using (run, step)
    where role = 'weight' and not is_slice
    group by run, step
),

copies as (
    select run, min(run) over (partition by cohort, step, digest) as copied
    from contents
    inner join runs using (run)
    where step > 0
),

reached (run, original) as (
    select run, run from runs
    union
    select other, original
    from reached
    inner join (select run, copied as other from copies union select copied, run from copies) using (run)
)

select run, cohort, original, row_number() over (order by first_step, n_checkpoints desc, run) as precedence
from runs
inner join (select run, min(original) as original from reached group by run) using (run)
)$sql$,
'model_norms': $sql$model_norms as materialized (
select run, step, sqrt(sq) as l2
from role_totals
semi join (from scanned where complete) using (run, step)
where role = 'weight'
)$sql$,
'recorded_seeds': $sql$recorded_seeds as materialized (
with configured as (
    select run, string_agg(key || '=' || value, ' ' order by key) as entries
    from configs
    where key ilike '%seed%' and regexp_full_match(value, '\d+')
    group by run
)

select
    run,
    nullif(concat_ws(' ', seed, nullif(try_cast(regexp_extract(lower(run), 'seed[-_=]?(\d+)', 1) as bigint), seed), entries), '') as seeds,
    entries is not null and seed >= 0 as is_in_config
from runs
left join configured using (run)
)$sql$,
'rerun_pairs': $sql$rerun_pairs as materialized (
with config_group as (
    select run_a, run_b, is_shared, a.seeds = b.seeds and a.is_in_config and b.is_in_config as is_on_record
    from shared_starts
    inner join (from recorded_seeds inner join originals using (run)) as a on a.run = run_a
    inner join (from recorded_seeds inner join originals using (run)) as b on b.run = run_b
    where a.cohort = b.cohort and a.original <> b.original and is_shared is not false
),

saves as (
    select run, step, moved, model_norms.l2 as norm
    from usable_checkpoints
    inner join model_norms using (run, step)
    left join (select run, step_b as step, l2 as moved from own_diffs where kind = 'previous') using (run, step)
    where step > 0 and run in (select unnest([run_a, run_b]) from config_group)
),

limits as materialized (
    select run_a, run_b, a.step, coalesce(rerun_gap * least(a.moved, b.moved), 1e-5 * a.norm) as widest
    from config_group
    inner join saves as a on a.run = run_a
    inner join saves as b on b.run = run_b and b.step = a.step
    cross join thresholds
    qualify row_number() over (partition by run_a, run_b order by coalesce(a.moved, b.moved) is null, a.step) = 1
),

heads as materialized (
    from sketch_heads semi join (select unnest([run_a, run_b]) as run, step from limits) using (run, step)
),

close as materialized (
    select limits.*
    from limits
    inner join heads as a on a.run = run_a and a.step = limits.step
    inner join heads as b on b.run = run_b and b.step = limits.step
    where list_distance(a.head, b.head) < widest
),

needed as materialized (
    from sketches semi join (select unnest([run_a, run_b]) as run, step from close) using (run, step)
)

select run_a, run_b from config_group where is_on_record
union
select run_a, run_b
from close
inner join needed as a on a.run = run_a and a.step = close.step
inner join needed as b on b.run = run_b and b.step = close.step
where sketch_distance(a, b) < widest
)$sql$,
'losses': $sql$losses as materialized (
select run, step, name, value, is_saved, kind = 'training_loss' as is_of_training, merit % 100 as place
from curves
where kind in ('training_loss', 'validation_loss') and not has_word(name, 'best')
union
select run, step, coalesce(loss_name, 'loss') as name, loss, true, loss_rank(name) <= 3, loss_rank(name)
from scanned
where loss is not null and loss_rank(name) is not null
)$sql$,
'non_finite_weights': $sql$non_finite_weights as materialized (
select distinct run, step from non_finite_tensors where role = 'weight'
)$sql$,
'run_breakdowns': $sql$run_breakdowns as materialized (
with signs as (
    select run, step, 'weights' as sign, non_finite_weights.run is null as is_finite
    from scanned
    left join non_finite_weights using (run, step)
    union all
    select run, step, name, isfinite(value)
    from losses
    where is_of_training
),

tails as (
    from signs
    qualify step > coalesce(max(step) filter (is_finite) over (partition by run, sign), 0)
)

select run, min(step) as diverged_at from tails group by run
)$sql$,
'seed_groups': $sql$seed_groups as materialized (
with recursive same_data as (
    select run_a, run_b from rerun_pairs
    union all
    select run, original from originals
    union all
    select resumes.run, parent
    from resumes
    inner join runs as a on a.run = resumes.run
    inner join runs as b on b.run = parent and b.cohort = a.cohort
    where is_branch
),

starts_within as (
    select a.cohort, run_a, run_b, is_shared
    from shared_starts
    inner join runs as a on a.run = run_a
    inner join runs as b on b.run = run_b and b.cohort = a.cohort
),

links as materialized (
    select shared, unnest([run_a, run_b]) as run, unnest([run_b, run_a]) as other
    from (
        select unnest(['data', 'start']) as shared, run_a, run_b from same_data
        union all
        select 'start', run_a, run_b from starts_within where is_shared
    )
),

lowest (shared, run, precedence) using key (shared, run) as (
    select unnest(['data', 'start']), run, precedence from originals
    union all
    select links.shared, other, min(lowest.precedence)
    from lowest
    inner join links on links.shared = lowest.shared and links.run = lowest.run
    inner join recurring.lowest as known on known.shared = links.shared and known.run = other
    where lowest.precedence < known.precedence
    group by links.shared, other
),

grouped as (
    select
        lowest.run, cohort,
        any_value(firsts.run) filter (shared = 'data') as rerun_of,
        any_value(firsts.run) filter (shared = 'start') as start_of
    from lowest
    inner join originals as firsts using (precedence)
    group by all
),

single_starts as (
    select cohort from grouped where rerun_of <> start_of
    except
    select a.cohort
    from starts_within
    inner join grouped as a on a.run = run_a
    inner join grouped as b on b.run = run_b
    where not is_shared and a.start_of <> b.start_of
)

select
    run,
    cohort,
    if(cohort in (from single_starts), rerun_of, start_of) as counts_as,
    rerun_of,
    start_of,
    if(cohort in (from single_starts), 'data order', 'initialisation') as varies_in,
    diverged_at
from grouped
left join run_breakdowns using (run)
)$sql$,
'cohort_pairs': $sql$cohort_pairs as materialized (
with cohorts as (
    select cohort, bool_or(varies_in = 'data order') as has_one_start from seed_groups group by cohort
),

sharing as (
    select least(a.cohort, b.cohort) as cohort_a, greatest(a.cohort, b.cohort) as cohort_b
    from shared_starts
    inner join runs as a on a.run = run_a
    inner join runs as b on b.run = run_b
    where is_shared
)

select
    a.cohort as cohort_a,
    b.cohort as cohort_b,
    (a.has_one_start or b.has_one_start)
    and not (a.has_one_start and b.has_one_start and (a.cohort, b.cohort) in (select (cohort_a, cohort_b) from sharing)) as is_confounded
from cohorts as a
inner join cohorts as b on a.cohort < b.cohort
)$sql$,
'counted': $sql$counted as materialized (
select cohort, run, step, counts_as, non_finite_weights.run is not null or coalesce(diverged_at <= step, false) as is_diverged
from scanned
inner join seed_groups using (run)
inner join (select run, precedence from originals) using (run)
left join non_finite_weights using (run, step)
qualify row_number() over (partition by counts_as, step order by precedence) = 1
)$sql$,
'drift_spans': $sql$drift_spans as materialized (
with savers as (
    select step, list(run order by run) as runs from scanned where complete group by step
),

openings as (
    select run, step as since_step
    from scanned
    where complete and step in (select min(step) from savers group by runs)
    union
    select run, since_step from drift  -- a branch counts from the start of the run that it comes from
)

select cohort, run, step, since_step, true as is_whole
from counted
semi join (from scanned where complete) using (run, step)
inner join openings using (run)
where since_step < step
union
select cohort, run, step, step_a, false
from counted
inner join stored('pairs') on run_b = run and step_b = step
where kind in ('initial', 'previous')
)$sql$,
'drift_windows': $sql$drift_windows as materialized (
with allowed as (
    select cohort, step, is_whole, since_step, count(*) as n from drift_spans group by all
),

options as (
    select a.cohort as cohort_a, b.cohort as cohort_b, step, is_whole, since_step, [least(a.n, b.n), a.n + b.n] as merit
    from allowed as a
    inner join allowed as b using (step, is_whole, since_step)
    where a.cohort <= b.cohort
    union all
    select null, null, step, is_whole, since_step, [count(*), sum(n)::bigint]
    from allowed
    group by step, is_whole, since_step
)

select cohort_a, cohort_b, step, is_whole, since_step
from options
qualify row_number() over (partition by cohort_a, cohort_b, step, is_whole order by merit desc, since_step) = 1
)$sql$,
'diffs': $sql$diffs as not materialized (
select * exclude (version)
from diff_statistics('diffs')
)$sql$,
'moments': $sql$moments as not materialized (
select * exclude (version)
from moment_statistics('moments')
)$sql$,
'tensors': $sql$tensors as not materialized (
select * exclude (version)
from tensor_statistics('tensors')
)$sql$,
'tensor_values': $sql$tensor_values as not materialized (
select run, step, null::bigint as since_step, name, 'l2' as metric, l2 as value, numel, is_buffer or is_slice as is_extra
from tensors
where role = 'weight'
union all
select run_b, step_b, step_a, name, 'drift', coalesce(l2_beyond_cast, l2), numel, is_buffer or is_slice
from diffs
semi join (from drift_windows where not is_whole) on since_step = step_a and step = step_b
anti join (select run_b, step_a, step_b, 'previous' as kind from stored('pairs') as pairs where pairs.kind = 'initial')
    using (run_b, step_a, step_b, kind)
where kind in ('initial', 'previous') and role = 'weight'
union all
select run, step, null, name, 'exp_avg_sq_mean', exp_avg_sq_mean, numel, is_slice
from moments
where exp_avg_sq_mean is not null
union all
select run, step, null, name, 'update_rms', update_rms, numel, is_slice
from moments
where update_rms is not null
)$sql$,
'group_values': $sql$group_values as not materialized (
with tagged as (
    select *, unnest(['layer', 'family']) as level, unnest(['layer ' || layer_of(name), family_of(name)]) as part
    from tensor_values
    where not is_extra
)

select
    run, step, since_step, level, part as name, metric,
    case metric
        when 'exp_avg_sq_mean' then sum(value * numel) / sum(numel)
        when 'update_rms' then sqrt(sum(value * value * numel) / sum(numel))
        else sqrt(sum(value * value))
    end as value
from tagged
where part is not null
group by run, step, since_step, level, part, metric
)$sql$,
'metrics': $sql$metrics as materialized (
select run, step, name, value, source, is_epoch
from placed_metrics()
qualify row_number() over (partition by run, step, name order by precedence desc) = 1
)$sql$,
'logged_values': $sql$logged_values as materialized (
select
    run,
    step,
    name,
    if(name in ('l2', 'drift', 'distance', 'exp_avg_sq_mean', 'update_rms'), 'logged/', '') || name || if(is_epoch, ' by epoch', '') as metric,
    value,
    is_epoch
from metrics
)$sql$,
'moment_totals': $sql$moment_totals as materialized (
with whole as (
    from moments where not is_slice
)

from moment_sums('whole')
where (run, step) in (select (run, step) from scanned where complete)
)$sql$,
'window_drifts': $sql$window_drifts as materialized (
with wanted as (
    select run, step, since_step from drift_spans semi join drift_windows using (step, since_step, is_whole) where is_whole
),

known as (
    select distinct on (run, step, since_step) run, step_b as step, step_a as since_step, learnt as l2, is_estimate
    from own_diffs
    where kind in ('initial', 'previous')
    order by is_estimate, kind
),

unknown as materialized (
    from wanted anti join known using (run, step, since_step)
),

needed as materialized (
    from sketches semi join (select run, unnest([step, since_step]) as step from unknown) using (run, step)
)

select run, step, since_step, l2, is_estimate
from wanted
inner join known using (run, step, since_step)
union all
select unknown.*, sketch_distance(a, b), true
from unknown
inner join needed as a on a.run = unknown.run and a.step = since_step
inner join needed as b on b.run = unknown.run and b.step = unknown.step
where a.basis = b.basis
)$sql$,
'model_values': $sql$model_values as materialized (
with measured as (
    select run, step, null::bigint as since_step, 'l2' as metric, l2 as value, false as is_estimate from model_norms
    union all
    select run, step, since_step, 'drift', l2, is_estimate from window_drifts
    union all
    select run, step, null, 'exp_avg_sq_mean', exp_avg_sq_mean, false from moment_totals where exp_avg_sq_mean is not null
    union all
    select run, step, null, 'update_rms', update_rms, false from moment_totals where update_rms is not null
)

select cohort, run, counts_as, step, since_step, metric, value, is_estimate, is_diverged or not isfinite(value) as is_diverged
from measured
inner join counted using (run, step)
union all
select cohort, run, counts_as, step, null, metric, value, false, not isfinite(value) or coalesce(diverged_at <= step and not is_epoch, false)
from logged_values
inner join seed_groups using (run)
inner join (select run, precedence from originals) using (run)
qualify row_number() over (partition by metric, step, counts_as order by precedence) = 1
)$sql$,
'seed_partners': $sql$seed_partners as materialized (
with starts as (
    select run_b as run, min(run_a) as first_run from shared_starts where is_shared group by run_b
)

select run, coalesce(seeds, 'starts as ' || coalesce(first_run, run)) as partner
from recorded_seeds
left join starts using (run)
)$sql$,
'seed_samples': $sql$seed_samples as not materialized (
with every_value as not materialized (
    select cohort, run, step, since_step, 'model' as scope, 'model' as level, '*' as name, metric, value, is_estimate, is_diverged
    from model_values
    union all
    select cohort, run, step, since_step, 'tensor', 'tensor', name, metric, value, false, is_diverged or not (isfinite(value) or is_extra)
    from tensor_values
    inner join counted using (run, step)
    union all
    select cohort, run, step, since_step, 'group', level, name, metric, value, false, is_diverged or not isfinite(value)
    from group_values
    inner join counted using (run, step)
),

screened as (
    select *, if(isfinite(value) and not is_diverged, value, null) as number
    from every_value
    inner join seed_partners using (run)
)

select
    cohort, step, since_step, scope, level, name, metric,
    count(number) as n,
    coalesce(avg(number), 'nan'::double) as mean,
    stddev_samp(number) as std,
    coalesce(min(number), 'nan'::double) as "min",
    coalesce(max(number), 'nan'::double) as "max",
    bool_or(is_estimate and number is not null) as is_estimate,
    coalesce(list(run) filter (is_diverged), []) as diverged,
    list(partner order by partner) as partners,
    list(number order by partner) as numbers
from screened
group by cohort, step, since_step, scope, level, name, metric
)$sql$,
'cohort_contrasts': $sql$cohort_contrasts as not materialized (
with own as (
    select cohort_a as cohort, step, is_whole, since_step from drift_windows where cohort_a = cohort_b
),

openings as (
    select
        a.cohort as cohort_a, b.cohort as cohort_b, a.step, a.is_whole,
        coalesce(common.since_step, a.since_step) as since_a, coalesce(common.since_step, b.since_step) as since_b
    from own as a
    inner join own as b on b.step = a.step and b.is_whole = a.is_whole and a.cohort < b.cohort
    left join drift_windows as common
        on cohort_a = a.cohort and cohort_b = b.cohort and common.step = a.step and common.is_whole = a.is_whole
),

sides as (
    select
        a.cohort as cohort_a, b.cohort as cohort_b, a.step, a.scope, a.level, a.name, a.metric,
        if(a.since_step = b.since_step, a.since_step, null) as since_step,
        a.since_step is distinct from b.since_step as is_unlike,
        a.is_estimate as is_estimate_a, b.is_estimate as is_estimate_b,
        a.partners = b.partners and list_unique(a.partners) = len(a.partners) as is_paired,
        if(is_paired, [x + 0 * b.numbers[i] for x, i in a.numbers], a.numbers) as of_a,
        if(is_paired, [x + 0 * a.numbers[i] for x, i in b.numbers], b.numbers) as of_b
    from seed_samples as a
    inner join seed_samples as b
        on b.step = a.step and b.scope = a.scope and b.level = a.level and b.name = a.name and b.metric = a.metric and a.cohort < b.cohort
    left join openings on cohort_a = a.cohort and cohort_b = b.cohort and openings.step = a.step and is_whole = (a.level = 'model')
    where a.metric <> 'drift' or a.since_step = since_a and b.since_step = since_b
),

moments_of as (
    select
        * exclude (of_a, of_b),
        list_count(of_a) as n_a, list_count(of_b) as n_b,
        coalesce(list_avg(of_a), 'nan'::double) as mean_a, coalesce(list_avg(of_b), 'nan'::double) as mean_b,
        list_var_samp(of_a) as var_a, list_var_samp(of_b) as var_b,
        list_var_samp([of_b[i] - x for x, i in of_a]) as var_gap
    from sides
)

select
    cohort_a, cohort_b, step, scope, level, name, metric, since_step, n_a, n_b, mean_a, mean_b, is_paired, is_unlike, is_confounded,
    is_estimate_a or is_estimate_b as is_estimate,
    sqrt(((n_a - 1) * coalesce(var_a, 0) + (n_b - 1) * coalesce(var_b, 0)) / if(least(n_a, n_b) > 0, nullif(n_a + n_b - 2, 0), null)) as spread,
    sqrt(
        if(is_paired, var_gap / n_a, var_a / n_a + var_b / n_b)
        + pow(0.011, 2) * (is_estimate_a::int * mean_a * mean_a + is_estimate_b::int * mean_b * mean_b)
    ) as error,
    if(
        is_paired or var_a + var_b = 0,
        least(n_a, n_b) - 1,
        pow(var_a / n_a + var_b / n_b, 2) / (pow(var_a / n_a, 2) / (n_a - 1) + pow(var_b / n_b, 2) / (n_b - 1))
    )::double as freedom
from moments_of
inner join cohort_pairs using (cohort_a, cohort_b)
)$sql$,
'cohort_tests': $sql$cohort_tests as not materialized (
with screened as (
    select
        *,
        if(abs(mean_b - mean_a) <= 1e-6 * abs(mean_a), 0, mean_b - mean_a) as gap,
        case
            when is_unlike then 'start at different steps'
            when least(n_a, n_b) = 0 then 'not finite'
            when least(n_a, n_b) < greatest(2, min_seeds) then 'too few seeds'
            when is_confounded then 'one initialisation'
        end as obstacle,
        obstacle is null and (gap <> 0 or error > 0) as is_tested,
        if(level = 'model', [], [scope, cohort_a, cohort_b]) as family
    from cohort_contrasts
    cross join thresholds
),

tested as (
    select
        * replace (if(is_tested, freedom, null) as freedom, if(is_tested, error, null) as error),
        student_p(if(is_tested, gap / error, null), if(is_tested, freedom, null)) as p
    from screened
),

corrected as (
    select *, student_point(0.05, freedom) * error as margin, student_point(max_q / greatest(n_tested, 1), freedom) as critical
    from with_q('tested')
)

select
    cohort_a, cohort_b, step, scope, level, name, metric, n_a, n_b, mean_a, mean_b, spread,
    case when is_unlike then null when gap = 0 then 0 else gap / spread end as effect,
    coalesce(obstacle, if(q <= max_q and abs(effect) >= min_effect, 'larger than seed noise', 'within seed noise')) as verdict,
    is_estimate,
    if(obstacle is null, if(is_paired, 'paired', 'welch'), null) as test,
    p,
    q,
    mean_b - mean_a - margin as ci_low,
    mean_b - mean_a + margin as ci_high,
    if(is_tested, greatest(
        error * (critical * (1 - 1 / (4 * freedom)) + 0.8416 * sqrt(1 + critical * critical / (2 * freedom))), min_effect * spread
    ), null) as detectable,
    since_step
from corrected
)$sql$,
'cohort_diffs': $sql$cohort_diffs as not materialized (
select * exclude (scope, level)
from cohort_tests
where scope <> 'group'
)$sql$,
'cohort_group_diffs': $sql$cohort_group_diffs as not materialized (
select * exclude (scope)
from cohort_tests
where scope = 'group'
)$sql$,
'config_diffs': $sql$config_diffs as not materialized (
with filled as (
    select run, key, value
    from (select distinct run from configs)
    cross join (select distinct key from configs)
    left join configs using (run, key)
),

varying as (
    from filled
    where key in (select key from filled group by key having count(distinct [value]) > 1)
),

held as (
    select run, step, kind, key, value from stored('facts') where kind in ('optimizer', 'dtype') and not starts_with(run, 'base:')
),

saves as (
    select run, step, kind, step = max(step) over (partition by run, kind) as is_last
    from (select distinct run, step, kind from held)
),

shared as (
    select a.run as run_a, b.run as run_b, kind, max(step) as step
    from saves as a
    inner join saves as b using (kind, step)
    where a.run < b.run
    group by all
),

compared as (
    select run_a, run_b, kind, step, coalesce(step, last_a) as step_a, coalesce(step, last_b) as step_b
    from (select run as run_a, kind, step as last_a from saves where is_last)
    inner join (select run as run_b, kind, step as last_b from saves where is_last) using (kind)
    left join shared using (run_a, run_b, kind)
    where run_a < run_b
)

select
    a.run as run_a,
    b.run as run_b,
    key,
    a.value as value_a,
    b.value as value_b,
    is_incidental(a.run, key, coalesce(a.value, '')) or is_incidental(b.run, key, coalesce(b.value, '')) as is_incidental,
    null::bigint as step
from varying as a
inner join varying as b using (key)
where a.run < b.run and a.value is distinct from b.value
union all
select run_a, run_b, a.key, a.value, b.value, false, compared.step
from compared
inner join held as a on a.run = run_a and a.step = step_a and a.kind = compared.kind
inner join held as b on b.run = run_b and b.step = step_b and b.key = a.key
anti join varying on varying.key = a.key
where a.value <> b.value and (compared.step is not null or a.key not like '%.lr')
)$sql$,
'path_checkpoints': $sql$path_checkpoints as materialized (
select run, step, optimizer_step, layout, run as owner
from usable_checkpoints
union all
select resumes.run, parent_step, optimizer_step, layout, parent
from resumes
inner join usable_checkpoints on usable_checkpoints.run = parent and usable_checkpoints.step = parent_step
where is_branch
)$sql$,
'evidence': $sql$evidence as materialized (
with of_states as (
    select run, count(distinct step) as n_states, count(distinct step) filter (role = 'exp_avg_sq') as n_adam
    from role_totals
    semi join usable_checkpoints using (run, step)
    where role not in ('weight', 'ema', 'master', 'grad', 'lora_delta')
    group by run
),

of_checkpoints as (
    select
        run,
        count(*) filter (complete) as n_whole,
        count(*) filter (complete and first_seen is not null) as n_finite,
        count(*) filter (complete and first_seen = step) as n_usable,
        count(*) as n_all
    from scanned
    left join finite_checkpoints using (run, step)
    group by run
)

select of_checkpoints.*, n_states, n_adam, n_moves, n_counted
from of_checkpoints
left join of_states using (run)
left join (select run, count(*) as n_moves from moves group by run) using (run)
left join (select run, count(optimizer_step) as n_counted from path_checkpoints group by run) using (run)
)$sql$,
'gradient_records': $sql$gradient_records as materialized (
with held as (
    select
        run, step, min(beta1) as beta1, max(optimizer_step) as n_updates,
        sqrt(sum(v_sum / (1 - pow(beta2, optimizer_step)))) as size,
        median(sqrt((1 - pow(beta2, optimizer_step)) * update_sq / n_positive) / (1 - pow(beta1, optimizer_step)))
            filter (weight_decay is not null) as steadiness  -- SparseAdam has none, and leaves the m of unused rows as it was
    from stored('moments')
    semi join usable_checkpoints using (run, step)
    where optimizer_step >= 20 and n_positive > 0 and v_sum > 0 and beta1 < 1 and beta2 < 1 and not is_slice
    group by run, step
),

norms as (
    select run, any_value(name) as name, quantile_cont(value, [0.05, 0.5, 1]) as levels,
        median(value) filter (part = 1) as early, median(value) filter (part = 10) as late, arg_min(value, step) as first
    from (select *, ntile(10) over (partition by run order by step) as part from curves where kind = 'gradient_norm' and is_main and isfinite(value))
    group by run
    having count(*) >= 10
)

select held.*, name as norm_name, levels[1] as least_norm, levels[2] as usual_norm, levels[3] as top_norm, least(first, early) as early_norm, late as late_norm
from held
left join norms using (run)
)$sql$,
'intervals': $sql$intervals as materialized (
select
    run, step, lr, optimizer_step,
    lag(step) over by_step as since,
    lead(step) over by_step as next_step,
    row_number() over (partition by run order by step desc) as from_end
from usable_checkpoints
window by_step as (partition by run order by step)
)$sql$,
'lone_settings': $sql$lone_settings as materialized (
with members as (
    select
        run, runs.cohort, names, (architecture, parts) as config_group,
        count(*) over (partition by runs.cohort) as n_alike,
        count(*) over (partition by architecture, parts) as n_same_config
    from runs
    inner join default_cohorts using (run, cohort)
    inner join config_cohorts using (run)
    inner join optimizer_cohorts using (run)
)

select distinct lone.run, others.cohort as among, array_to_string(lone.names, ' ') as its_settings
from members as lone
inner join members as others using (config_group)
where lone.n_alike = 1 and others.n_alike = others.n_same_config - 1 and others.n_alike > 1
)$sql$,
'peers': $sql$peers as materialized (
with uncopied as (
    select cohort, run, step
    from scanned
    inner join originals using (run)
    qualify row_number() over (partition by original, step order by precedence) = 1
)

select coalesce(among, cohort) as cohort, run, step, its_settings
from uncopied
left join lone_settings using (run)
semi join usable_checkpoints using (run, step)
cross join thresholds
qualify count(*) over (partition by coalesce(among, cohort), step) >= outlier_min_runs
)$sql$,
'reseeded': $sql$reseeded as materialized (
with seeded as (
    select run, step, seed, architecture, digest, l2
    from moves
    inner join runs using (run)
    inner join scanned using (run, step)
)

select
    a.run as run_a, b.run as run_b, a.seed as seed_a, b.seed as seed_b, max(step) as step,
    if(bool_or(a.digest = b.digest), arg_max(least(a.l2, b.l2), step), median(least(a.l2, b.l2))) as moved
from seeded as a
inner join seeded as b using (step, architecture)
where a.run < b.run and a.seed <> b.seed
group by all
)$sql$,
'trends': $sql$trends as materialized (
with points as (
    select
        run, name, kind, data, is_main, step,
        if(better = 'min', 1, -1) as sign,
        sign * greatest(-1e100, least(value, 1e100)) as badness,
        abs(badness - 2 * lag(badness) over by_step + lag(badness, 2) over by_step) as jitter,
        row_number() over by_step as position,
        count(*) over whole as n,
        least(20, if(data = 'training', n // 3, n)) as n_parts,
        (position - 1) * n_parts // n + 1 as part
    from curves
    where better is not null and (is_main or kind = 'loss_term') and isfinite(value)
    window whole as (partition by run, name), by_step as (whole order by step)
    qualify n_parts >= 4
),

parts as (
    select
        run, name, part, n_parts, arg_min(step, (badness, step)) as best_step,
        if(any_value(kind) in ('reward', 'score'), avg(badness), median(badness)) as level,
        part > n_parts - greatest(2, n_parts // if(any_value(kind) = 'reward', 5, 10)) as is_late
    from points
    group by run, name, part, n_parts
),

levels as (
    select
        run, name, arg_min(level, part) as first_level, min(level) as best, arg_min(best_step, (level, part)) as best_step,
        any_value(ending) as ending, max(level) filter (part > best_part) as worst, max(least(level, ending) - before) as steepest
    from (
        select
            *, arg_min(part, (level, part)) over whole as best_part, min(level) filter (is_late) over whole as ending,
            lag(level, greatest(1, n_parts // 8)) over (whole order by part) as before
        from parts
        window whole as (partition by run, name)
    )
    group by run, name
),

shapes as (
    select
        run, name, kind, data, is_main, sign, n, best, best_step, ending, worst, max(step) as last_step,
        greatest(first_level, median(badness) filter (position <= 3)) as start,
        1.25 * if(data = 'training', median(jitter) / 1.65, quantile_cont(jitter, 0.25) / 0.78) / sqrt(n / n_parts) as error,
        ending - best > greatest(5 * error, 0.1 * abs(best)) as is_worse,
        start - best > 5 * error as has_improved,
        coalesce((ending - best) / nullif(start - best, 0), 'infinity') as lost,
        steepest > 0.7 * (ending - best) as is_sudden,
        is_sudden and worst - ending > greatest(5 * error, 0.25 * (worst - best)) as is_recovering
    from points
    inner join levels using (run, name)
    group by run, name, kind, data, is_main, sign, n, n_parts, best, best_step, ending, worst, first_level, steepest
),

turns as (
    select run, name, arg_max(step, (balance, step)) as worse_from
    from (
        select run, name, step, sum(sign(badness - (3 * best + ending) / 4)) over (partition by run, name order by step desc) as balance
        from (select run, name, step, badness from points)
        inner join (select run, name, best, best_step, ending from shapes where is_worse) using (run, name)
        where step > best_step
    )
    group by run, name
)

select
    *,
    format('{} was {} near step {}, and ends at {}', name, digits(sign * best), best_step, digits(sign * ending)) as story
from shapes
left join turns using (run, name)
)$sql$,
'tying': $sql$tying as materialized (
select run
from configs
where regexp_matches(key, '(?i)(^|\.)(tie_(word_)?embeddings?|tie_weights|tied_embeddings|weight_tying)$')
group by run
having bool_and(lower(value) = 'true')
)$sql$,
'each_lack': $sql$each_lack as materialized (
select run, map {
'adapter_untrained': case when (run in (select run from scanned semi join (from stored('architectures') where name like '%lora_B%') using (architecture))) is not true then 'a LoRA adapter' end,
'cloned_layers': case when (run in (select run from stored('surveys') where kind = 'layers')) is not true then 'two layers with matrices of one shape' end,
'counter_stalled': case when (n_counted > 1) is not true then 'two checkpoints with an optimizer that counts its steps' end,
'data_repeated': case when (run in (select run from trends where kind = 'training_loss')) is not true then 'a logged training loss' end,
'dead_expert': case when (run in (select run from stored('surveys') where kind = 'experts')) is not true then 'stacked experts with their optimizer''s state' end,
'diverged': case when (n_moves > 1 or run in (select run from trends where kind = 'training_loss')) is not true then 'a logged loss or three checkpoints' end,
'duplicate_checkpoint': case when (n_finite > 1) is not true then 'two checkpoints' end,
'ema_reset': case when (run in (select run_b from stored('diffs') where kind = 'previous' and role = 'ema_to_weight' group by run_b having count(distinct step_b) > 1)) is not true then 'an average of the weights (EMA) in three checkpoints' end,
'ema_stuck': case when (run in (select run from role_totals semi join usable_checkpoints using (run, step) where role = 'ema' group by run having count(*) > 1)) is not true then 'an average of the weights (EMA) in two checkpoints' end,
'empty_checkpoint': case when (n_whole > 0) is not true then 'a scan without --only' end,
'eps_dominated': case when (n_adam > 0) is not true then 'Adam''s state' end,
'foreign_checkpoint': case when (n_moves > 1) is not true then 'three checkpoints' end,
'frozen_moved': case when (run in (select run from stored('frozen'))) is not true then '--frozen' when (n_all > 1 or run in (select run_b from stored('pairs') where kind = 'base')) is not true then 'two checkpoints or --base' end,
'frozen_statistics_moved': case when (n_moves > 0 and run in (select run from scanned semi join (from stored('architectures') where name like '%.running_mean') using (architecture))) is not true then 'running statistics in two checkpoints' end,
'gradient_scale': case when (run in (select run from gradient_records where norm_name is not null)) is not true then 'Adam''s state and a logged gradient norm' end,
'misplaced_checkpoint': case when (n_finite > 3) is not true then 'four checkpoints' end,
'mixed_checkpoint': case when (n_usable > 2) is not true then 'three checkpoints' end,
'moment_underflow': case when (n_adam > 0) is not true then 'Adam''s state' end,
'no_gradient': case when (n_states > 0 or run in (select run from scanned semi join (from stored('architectures') where name like '%lora_B%') using (architecture))) is not true then 'an optimizer''s state or a LoRA adapter' end,
'non_finite': case when (n_whole > 0) is not true then 'a scan without --only' end,
'optimizer_reset': case when (n_counted > 1) is not true then 'two checkpoints with an optimizer that counts its steps' end,
'optimizer_state_mismatch': case when (n_adam > 1) is not true then 'two checkpoints with Adam''s state' end,
'outlier_run': case when (run in (select run from peers)) is not true then 'four seeds of one cohort' end,
'overfitting': case when (run in (select run from trends where kind in ('training_loss', 'validation_loss') group by run having count(*) = 2)) is not true then 'a training and a validation loss that were each logged several times' end,
'precision_dropped': case when (n_usable > 1) is not true then 'two checkpoints' end,
'ranks_out_of_sync': case when (run in (select run from stored('surveys') where kind = 'replicas')) is not true then 'a file for each rank with its replica of the model' end,
'reward_collapsed': case when (run in (select run from trends where kind = 'reward')) is not true then 'a logged reward' end,
'schedule_restart': case when (run in (select run from stored('facts') where key like 'scheduler%.last_epoch' group by run having count(distinct step) > 1)) is not true then 'two checkpoints with a scheduler''s state' end,
'seed_ignored': case when (run in (select unnest([run_a, run_b]) from reseeded)) is not true then 'another run with another recorded seed at one step' end,
'setting_changed': case when (run in (select run from stored('facts') where kind = 'optimizer' and key like '%.0.lr' group by run having count(distinct step) > 1)) is not true then 'two checkpoints with an optimizer' end,
'setting_ignored': case when (run in (select run from stored('facts') where kind = 'config' or key like 'optimizer.0.lr' group by run having count(distinct step) filter (kind = 'config') > 1 and bool_or(kind = 'optimizer'))) is not true then 'two checkpoints with a config and an optimizer' end,
'stale_gradients': case when (run in (select run from gradient_records where steadiness is not null and beta1 >= 0.8)) is not true then 'Adam''s state after 20 updates' end,
'stuck_tensor': case when (n_all > 1 and n_states > 0 and run in (select run from intervals where since is not null)) is not true then 'two checkpoints with optimizer state' end,
'tokens_untrained': case when (n_moves > 0 and run in (select run from stored('surveys') where kind = 'tokens')) is not true then 'an adapter with an embedding and its tokenizer in two checkpoints' end,
'untied_weights': case when (run in (select run from tying)) is not true then 'a config that ties the head to the embedding' end,
'update_spike': case when (n_moves > 2 or n_moves > 0 and n_adam > 0) is not true then 'four checkpoints, or two with Adam''s state' end,
'updates_rounded_away': case when (n_moves > 0 and run in (select run from role_totals where role in ('weight', 'ema') and bits <= 16)) is not true then '16-bit weights or a 16-bit average in two checkpoints' end,
'updates_stopped': case when (run in (select run from learning_rates group by run having count(*) > 1 union select run from curves where kind in ('gradient_norm', 'loss_scale'))) is not true then 'a learning rate at two steps, or a logged gradient norm' end,
'weights_reset': case when (n_moves > 1) is not true then 'three checkpoints' end
} as lacks from evidence
)$sql$,
'coverage': $sql$coverage as materialized (
select run, lack.key as kind, lack.value is null as is_checked, 'needs ' || lack.value as reason
from (select run, unnest(map_entries(lacks)) as lack from each_lack)
)$sql$,
'direction': $sql$direction as not materialized (
with points as (
    select run, step, basis, isfinite(list_inner_product(sums, sums)) as is_finite
    from sketches
),

chain as (
    select
        run, step, basis,
        lag(step) over path as previous_step, lag(step, 2) over path as earlier_step, min(step) over path as first_step
    from points
    where is_finite
    window path as (partition by run, basis order by step)
),

legs as (
    select
        chain.run, chain.step, chain.basis,
        sketch_distance(here, previous) as leg,
        case when earlier.run is not null then sketch_distance(here, earlier) end as across,
        sketch_distance(here, origin) as net
    from chain
    inner join sketches as here using (run, step)
    inner join sketches as previous on previous.run = chain.run and previous.step = previous_step
    inner join sketches as origin on origin.run = chain.run and origin.step = first_step
    left join sketches as earlier on earlier.run = chain.run and earlier.step = earlier_step
)

select
    run,
    step,
    cosine_of((across * across - leg * leg - pow(lag(leg) over path, 2)) / 2, leg * leg, pow(lag(leg) over path, 2))
        as cosine_to_previous,
    net / nullif(sum(leg) over path, 0) as straightness,
    true as is_estimate
from legs
window path as (partition by run, basis order by step)
union all
select run, step, 'nan'::double, 'nan'::double, true
from points
where not is_finite and not starts_with(run, 'base:')
)$sql$,
'disagreement': $sql$disagreement as not materialized (
with predictions as (
    select run, step, digest, n_rows from evaluated('checkpoint_scores') where name = 'logits' and is_current
),

planned as (
    select kind, run_a, step_a, run_b, step_b from stored('pairs')
    union all
    select kind, run_a, step_a, run_b, step_b from stored('missing_pairs')
)

select kind, run_a, step_a, run_b, step_b, share, kl_a as kl, error_a as kl_error, a.n_rows as n_predictions
from stored('disagreements')
semi join planned using (kind, run_a, step_a, run_b, step_b)
inner join predictions as a on a.run = run_a and a.step = step_a and a.digest = digest_a
inner join predictions as b on b.run = run_b and b.step = step_b and b.digest = digest_b
where kind <> 'relative'
)$sql$,
'model_diffs': $sql$model_diffs as materialized (
select * exclude (run, learnt, rel_learnt) from own_diffs
union all
select * exclude (learnt, rel_learnt) from whole_model(['cross_run'])
)$sql$,
'divergence': $sql$divergence as materialized (
select run_a, run_b, step_a as step, l2, rel_l2, cosine, l1, is_estimate, a.loss as loss_a, b.loss as loss_b
from model_diffs
inner join scanned as a on a.run = run_a and a.step = step_a
inner join scanned as b on b.run = run_b and b.step = step_b
where kind = 'cross_run'
)$sql$,
'finding_adapter_untrained': $sql$finding_adapter_untrained as materialized (
with factors as (
    select run, step, count(*) as n, bool_and(n_zero = numel) as is_zero
    from stored('tensors')
    semi join (from scanned where complete and coalesce(optimizer_step, step) > 1) using (run, step)
    where role = 'weight' and contains(name, 'lora_B') and numel > 0 and not is_slice
    group by run, step
    qualify bool_and(is_zero) over (partition by run order by step desc)
)

select
    'error' as severity,
    run,
    min(step) as step,
    '*' as name,
    format(
        'All {} lora_B matrices are zero, as they start, so the adapter changes nothing. Probably it got no gradient, or the save '
        || 'did not take the trained one. Check requires_grad, and that the optimizer holds the adapter''s parameters.', max(n)
    ) as message,
    max(step) as until
from factors
group by run
)$sql$,
'finding_cloned_layers': $sql$finding_cloned_layers as materialized (
with surveyed as (
    select *, value > greatest(0.5, tanh(7 / sqrt(numel - 3))) as is_alike
    from stored('surveys')
    where kind = 'layers'
    qualify step = min(step) over (partition by run)
),

alike as (
    from surveyed
    qualify is_alike and avg(is_alike::int) over (partition by run, regexp_extract(name, '^\D*\d+')) >= 0.5
)

select
    'note' as severity,
    run,
    step,
    arg_max(name, value) as name,
    format(
        '{} correlates by {:.2f} with {}{}. Unless layers were copied on purpose, check that each pipeline stage has its own seed.',
        arg_max(name, value), max(value), arg_max(other, value),
        if(count(*) > 1, format(', and {} matrices in all are like an earlier layer''s', count(*)), '')
    ) as message
from alike
group by run, step
)$sql$,
'state_changes': $sql$state_changes as materialized (
with neighbours as (
    select run, step, lag(step) over by_step as since, lag(owner) over by_step as since_run
    from path_checkpoints
    semi join role_totals on role_totals.run = owner and role_totals.step = path_checkpoints.step
        and role not in ('weight', 'ema', 'master', 'grad', 'lora_delta')
    window by_step as (partition by run order by step)
),

changes as (
    select
        b.run, b.step, since, b.name, a.optimizer_step as before, b.optimizer_step as counter, b.v_sum,
        abs(b.m_sq - a.m_sq) > 0.02 * a.m_sq as has_changed,
        counter = before and has_changed and counter in (256, 2048, 16777216) as is_stalled,
        counter < before or counter = before and has_changed and not is_stalled as has_fallen,
        has_fallen or counter = before and b.m_sq <> a.m_sq and not is_stalled as is_behind,
        if(counter > before, a.v_sum * pow(least(a.beta2, b.beta2), counter - before), null) as least_v,
        least_v > 1e-30 and least_v > state_margin * b.v_sum as is_too_low
    from neighbours
    inner join stored('moments') as b using (run, step)
    inner join stored('moments') as a on a.run = since_run and a.step = since and a.name = b.name and a.numel = b.numel
    cross join thresholds
    where not b.is_slice and not a.is_slice
)

select
    run, step, since,
    count(*) as n,
    count(*) filter (has_fallen) as n_fallen,
    count(*) filter (is_behind) as n_behind,
    arg_max({'name': name, 'before': before, 'counter': counter}, before) filter (has_fallen) as fallen,
    max(counter) filter (is_stalled) as stalled_at,
    count(least_v) as n_bounded,
    count(*) filter (is_too_low) as n_too_low,
    arg_min({'name': name, 'share': v_sum / least_v}, v_sum / least_v) filter (is_too_low) as lowest,
    n_too_low > 0.6 * n_bounded or n_too_low > 0.3 * n_bounded and sum(least_v) > 1.05 * sum(v_sum) as is_zeroed
from changes
group by run, step, since
)$sql$,
'finding_counter_stalled': $sql$finding_counter_stalled as materialized (
with first as (
    select run, min(since) as since, min(step) as step, max(step) as until, any_value(stalled_at) as stalled_at
    from state_changes
    where stalled_at is not null
    group by run
)

select
    'warning' as severity,
    run,
    since as step,
    '*' as name,
    format(
        'The optimizer''s counter is {} both here and at step {}, while its moments changed. That is where a {} number stops '
        || 'counting, so it is probably kept as one, and the bias correction stays as it is. Keep it as an integer.',
        stalled_at, first.step, case stalled_at when 256 then 'bfloat16' when 2048 then 'float16' else 'float32' end
    ) as message,
    until
from first
)$sql$,
'loss_jumps': $sql$loss_jumps as materialized (
with points as (
    select
        run, name, step, epoch, greatest(-1e100, least(value, 1e100)) as loss,
        count(*) over (partition by run) as n,
        least(200, greatest(3, n // 12)) as wide,
        least(10, greatest(2, n // 40)) as narrow,
        abs(loss - lag(loss) over by_step) as jitter
    from curves
    where kind = 'training_loss' and is_main and better is not null and not is_saved and isfinite(value)
    window by_step as (partition by run order by step)
    qualify n >= 16
),

means as (
    select
        run, name, step, narrow, wide,
        lag(step) over by_step as since,
        row_number() over by_step > 2 * wide as has_a_past,
        row_number() over by_step <= n - wide as has_a_future,
        avg(loss) over (by_step rows between 2 * wide preceding and wide + 1 preceding) as earlier,
        avg(loss) over (by_step rows between wide preceding and 1 preceding) as before,
        avg(loss) over (by_step rows between current row and narrow - 1 following) as at_once,
        avg(loss) over (by_step rows between current row and wide - 1 following) as after,
        avg(loss) over (by_step rows between wide following and 2 * wide - 1 following) as later,
        avg(jitter) over (by_step rows between 3 * wide preceding and 1 preceding) / 1.13 as noise,
        max(epoch) over nearby > min(epoch) over nearby as is_at_an_epoch
    from points
    window by_step as (partition by run order by step), nearby as (by_step rows between 1 + wide // 3 preceding and 1 + wide // 3 following)
),

jumps as (
    select *, true as is_rise, at_once as level, (at_once - before) / nullif(noise, 0) / sqrt(1 / narrow + 1 / wide) as errors
    from means
    where at_once - before > 3 * (before - earlier) and step > since and earlier is not null
    union all
    select *, false, after, (before - after) / nullif(noise, 0) / sqrt(2 / wide)
    from means
    where has_a_past and has_a_future and before - after > greatest(2.5 * abs(earlier - before), 1.5 * (after - later))
)

select run, name, step, since, is_rise, before, level, after, errors, is_at_an_epoch, wide * (step - since) as reach
from jumps
where errors > 4 and abs(level - before) > 0.03 * abs(before)
qualify abs(level - before) = max(abs(level - before)) over (
    partition by run, is_rise order by step range between reach preceding and reach following
)
)$sql$,
'settings': $sql$settings as materialized (
with in_effect as (
    select scanned.run, scanned.step, since
    from scanned
    asof join (select distinct run, step as since from config_versions) as files
        on files.run = scanned.run and scanned.step >= since
),

every_setting as (
    select run, step, key, value, kind, 'checkpoint' as source
    from stored('facts')
    where kind <> 'metric'
    union all
    select run, step, key, value, 'config', 'checkpoint'
    from stored('configs')
    union all
    select in_effect.run, in_effect.step, key, value, 'config', source
    from in_effect
    inner join config_versions as files on files.run = in_effect.run and files.step = since
)

select run, step, key, value, kind, source
from every_setting
where not starts_with(run, 'base:')
qualify row_number() over (partition by run, step, key order by source <> 'checkpoint', kind = 'config') = 1
)$sql$,
'setting_changes': $sql$setting_changes as materialized (
select run, step, key, kind, before, value, n_intervals, is_incidental(run, key, value) as is_incidental
from (
    select *, lag(value) over (partition by run, key order by step) as before, count(*) over (partition by run, key) - 1 as n_intervals
    from settings
)
where before <> value
)$sql$,
'finding_data_repeated': $sql$finding_data_repeated as materialized (
with drops as (
    select jumps.* exclude (after), saves.step as saved, step_after
    from (from loss_jumps where not is_rise and errors > if(level < 0.85 * before, 5, 7) and is_at_an_epoch is not true) as jumps
    asof left join (select run, step, lead(step) over (partition by run order by step) as step_after from scanned) as saves
        on saves.run = jumps.run and jumps.step + jumps.reach // 3 >= saves.step
    anti join loss_jumps as rise on rise.run = jumps.run and rise.is_rise and rise.step between jumps.step - 3 * jumps.reach and jumps.step
    where saved is null or saved >= jumps.since - jumps.reach // 3
),

others as (
    select
        drops.run, drops.step, kind,
        arg_max(value, near.step) filter (near.step <= since) as before,
        arg_min(value, near.step) filter (near.step >= drops.step + reach // 2) as after
    from drops
    inner join (
        select run, step, kind, value from curves where kind = 'validation_loss' and is_main and isfinite(value)
        union all
        select run, step, 'rate', lr from learning_rates
    ) as near using (run)
    group by drops.run, drops.step, kind
)

select
    if(held_out.after + held_out.before is null or is_at_an_epoch is null, 'note', 'warning') as severity,
    run,
    step,
    '*' as name,
    format('{} drops from {} to {} here', drops.name, digits(drops.before), digits(level))
    || coalesce(', after the save of step ' || saved, '') || if(
        held_out.after + held_out.before is null,
        '. No validation shows whether the model got better. ',
        format(', while the validation loss goes from {} to {}. ', digits(held_out.before), digits(held_out.after))
    ) || if(is_at_an_epoch is null, 'Unless an epoch ends here, probably', 'No epoch ends here, so probably')
    || ' a resume began the data again. Check that it restores the loader''s position.' as message,
    if(severity = 'note', -1, 1::bigint << 62) as until,
    drops.name as subject
from drops
left join (from others where kind = 'validation_loss') as held_out using (run, step)
left join (from others where kind = 'rate') as rate using (run, step)
anti join (from setting_changes where kind = 'config' and not is_incidental) as changed on changed.run = drops.run and changed.step = step_after
where coalesce(held_out.before - held_out.after > if(errors > 9, 0.45, 0.25) * (drops.before - level), rate.after < 0.6 * rate.before) is not true
)$sql$,
'finding_dead_expert': $sql$finding_dead_expert as materialized (
with experts as (
    select run, step, name, other, value, quantile_cont(value, 0.75) over (partition by run, step, name) as usual
    from stored('surveys')
    semi join usable_checkpoints using (run, step)
    where kind = 'experts'
    qualify step = max(step) over (partition by run)
)

select
    'warning' as severity,
    run,
    step,
    name,
    format(
        '{} of its {} experts have next to no first moment: expert {} has {}, where others have {}. '
        || 'Probably the router sends them no tokens. Look at its load, and at the loss that balances it.',
        count(*) filter (100 * value < usual), count(*), arg_min(other, value), digits(min(value)), digits(max(usual))
    ) as message
from experts
group by run, step, name
having 100 * min(value) < max(usual)
)$sql$,
'breaks': $sql$breaks as materialized (
with links as (
    select
        run, step, since, length, position, lr_a, lr_b,
        cosine_of(sum(centred_dot), sum(centred_sq_a), sum(centred_sq_b)) as correlation,
        sqrt(sum(centred_sq_a * centred_sq_b / numel) / nullif(sum(centred_sq_a) * sum(centred_sq_b), 0)) as error,
        sqrt(sum(centred_sq_b) / nullif(sum(centred_sq_a), 0)) as growth,
        any_value(rate) as rate,
        correlation < 0.05 + 3 * error as is_broken
    from stored('diffs')
    inner join moves on run = run_b and step = step_b
    where kind = 'previous' and role = 'weight' and is_matrix and not is_buffer and not is_slice and numel > 0
    group by run, step, since, length, position, lr_a, lr_b
),

outer_two as (
    select run_b as run, cosine_of(sum(centred_dot), sum(centred_sq_a), sum(centred_sq_b)) as across
    from stored('diffs')
    semi join (from moves where position = 2) on run = run_b and step = step_b
    where kind = 'initial' and role = 'weight' and is_matrix and not is_buffer and not is_slice
    group by run_b
),

judged as (
    select
        *,
        coalesce(pow(min(if(is_broken, null, pow(correlation, 1 / length))) over nearby, length), if(position < 3, across, null)) as expected,
        rate > 5 * max(rate) over earlier as has_sped_up,
        lead(is_broken) over by_step and growth * lead(growth) over by_step between 0.8 and 1.25 as is_undone
    from links
    left join outer_two using (run)
    window
        by_step as (partition by run order by step),
        earlier as (by_step rows between unbounded preceding and 1 preceding),
        nearby as (by_step rows between 2 preceding and 2 following)
)

select
    run, step, since, position, correlation, expected, growth, lr_a, lr_b,
    coalesce((growth > 2 or has_sped_up) and is_undone is not true, false) as is_by_training
from judged
where is_broken and expected > greatest(0.5, 6 * error)
)$sql$,
'loss_rises': $sql$loss_rises as materialized (
select
    moves.run, moves.step, jumps.step as logged_step, before, level, after,
    jumps.step - moves.since <= 1 + (jumps.step - jumps.since) + reach // 4 as follows_the_save,
    format('{} jumps from {} to {} here', name, digits(before), digits(level)) as story
from (from loss_jumps where is_rise) as jumps
asof join moves on moves.run = jumps.run and jumps.step <= moves.step
where jumps.step > moves.step_a
qualify row_number() over (partition by moves.run, moves.step order by errors desc, jumps.step) = 1
)$sql$,
'finding_weights_reset': $sql$finding_weights_reset as materialized (
with path as (
    select
        run, step, since, since_step, length, drift.l2 as now, lag(drift.l2) over by_step as before, lag(moves.l2) over by_step as usual,
        moves.l2 as moved,
        lr_b >= 0.5 * lr_a as is_steady
    from moves
    inner join drift using (run, step)
    window by_step as (partition by run order by step)
)

select
    'warning' as severity,
    path.run,
    if(follows_the_save, logged_step, path.step) as step,
    '*' as name,
    if(follows_the_save, rises.story || '. ', '') || format(
        'The weights were {} from those of step {} at step {}, and are {} from them at step {}. '
        || 'Probably a resume did not load them, or loaded older ones. Check its keys, as strict=False hides a mismatch.',
        digits(path.before), path.since_step, since, digits(now), path.step
    ) as message,
    trends.name as subject
from path
left join loss_rises as rises using (run, step)
left join (from trends where kind = 'training_loss') as trends on trends.run = path.run
asof left join drift as young on young.run = path.run and path.since_step + length * 0.9 <= young.step
cross join thresholds
where
    now < (1 - drift_fall) * path.before and (is_steady or path.before > 1.5 * usual)
    or follows_the_save and has_improved and (
        young.step <= since and now < 1.12 * young.l2 and moved > 0.5 * path.before and (young.step = since or moved > 1.3 * usual)
        or now < 0.9 * path.before
    )
    and level - rises.before > 0.6 * (start - rises.before) and after - rises.before > 0.25 * (start - rises.before)
)$sql$,
'finding_diverged': $sql$finding_diverged as materialized (
with judged as (
    select
        *,
        best > 0 and ending > loss_rise * best as has_multiplied,
        is_worse and ending - best > 0.25 * abs(best) and (lost > 0.5 or has_multiplied and lost > 0.15) as is_lost,
        is_worse and lost > 0.25 as agrees
    from trends
    cross join thresholds
),

others as (
    select
        run,
        arg_min(story, kind <> 'validation_loss') filter (agrees and kind <> 'loss_term') as second,
        bool_or(agrees and kind = 'score') as has_lost_its_score,
        bool_or(has_improved and lost < 0.25 and kind <> 'loss_term') as holds_up,
        bool_or(has_improved and lost < 0.25 and kind = 'loss_term') as has_a_sound_term
    from judged
    where kind <> 'training_loss'
    group by run
),

by_curves as (
    select
        run, worse_from as step, name as subject, story || coalesce('. ' || second, '') as sign,
        case
            when ending > if(best > 0 and has_a_sound_term is not true, 10, 1000) * abs(start) and (is_sudden or second is not null) then null
            when is_recovering and lost < 0.9
                then 'It has come down again since, so this may be a new phase, or a spike that is still healing.'
            when has_a_sound_term and not is_sudden then 'Some terms of the loss held up, so another may be annealed.'
            when second is null and not (is_sudden and has_multiplied and lost > 0.9)
                then 'No validation shows whether the model got worse, or the data harder.'
            when not (is_sudden or has_multiplied or has_lost_its_score or best > 0 and lost > 0.9) then 'It rose slowly, as it also does when a term is annealed.'
        end as innocent
    from judged
    left join others using (run)
    anti join run_breakdowns using (run)
    anti join finding_weights_reset as reset on reset.run = judged.run and worse_from <= reset.step and ending < 1.2 * start
    where kind = 'training_loss' and is_lost and holds_up is not true
),

by_weights as (
    select
        run, step,
        format(
            'The matrices of step {} correlate by {:.2f} with those of step {}, and are {} times as large{}', step, correlation, since,
            digits(growth), if(lr_b > lr_a, format('. The rate went from {} to {}', digits(lr_a), digits(lr_b)), '')
        ) as sign
    from breaks
    where is_by_training
    qualify step = min(step) over (partition by run)
)

select
    if(innocent is null or by_weights.step is not null, 'warning', 'note') as severity,
    run,
    least(by_curves.step, by_weights.step) as step,
    '*' as name,
    concat_ws('. ', by_curves.sign, by_weights.sign) || '. ' || if(
        severity = 'note',
        innocent,
        'Probably the training diverged. Look at the learning rate and the gradient norm before this step, and resume from an earlier checkpoint.'
    ) as message,
    if(severity = 'note', -1, last_step) as until,
    subject
from by_curves
full join by_weights using (run)
inner join (select run, max(step) as last_step from scanned group by run) using (run)
)$sql$,
'finding_duplicate_checkpoint': $sql$finding_duplicate_checkpoint as materialized (
with repeated as (
    select
        run, first_seen, min(step) as step, max(step) as last_step, count(*) as n_copies,
        max(optimizer_step) as later_counter, max(digest) as digest
    from finite_checkpoints
    where step > first_seen
    group by run, first_seen
),

explained as (
    select
        repeated.*,
        repeated.digest = original.digest as is_whole,
        coalesce(format('The optimizer''s counter went from {} to {}. ', original.optimizer_step, later_counter), '') as counters,
        case
            when later_counter = 0 then 'No update had been made yet.'
            when original.lr <= 0.001 * peak and later_counter > original.optimizer_step is not false
                then format('The learning rate was {}, which would explain it.', digits(original.lr))
            when later_counter is null and original.step = 0 and last_step <= least(20, longest / 8)
                then 'A warm-up from zero, or updates that a loss scaler skipped, would explain it this early.'
        end as innocent
    from repeated
    inner join finite_checkpoints as original on original.run = repeated.run and original.step = repeated.first_seen
    inner join (select run, coalesce(max(step - since), 0) as longest from intervals group by run) as gaps on gaps.run = repeated.run
    left join peak_rates on peak_rates.run = repeated.run
)

select
    if(innocent is null, 'warning', 'note') as severity,
    run,
    step,
    '*' as name,
    format(
        'The {} bit-identical to those of step {}{}. ',
        if(is_whole, 'weights are', 'buffers moved, but the parameters are'), first_seen,
        if(n_copies > 1, format(', in {} checkpoints up to step {}', n_copies, last_step), '')
    ) || counters || coalesce(
        innocent, 'Training may have stalled, or the save may take a stale copy. Check the loss, and which model is saved.'
    ) as message
from explained
)$sql$,
'average_shares': $sql$average_shares as not materialized (
select
    run_b as run, step_b as step, step_a as since,
    sqrt(sum(sq) filter (role = 'ema') / nullif(sum(sq) filter (role = 'ema_to_weight'), 0)) as share
from stored('diffs')
where kind = 'previous' and role in ('ema', 'ema_to_weight') and not is_buffer and not is_slice
group by all
)$sql$,
'finding_ema_reset': $sql$finding_ema_reset as materialized (
with jumps as (
    select
        *,
        lag(share) over by_step as usual,
        usual * greatest(1, (step - since) / lag(step - since) over by_step) as expected,
        lead(share) over by_step * least(1, (step - since) / (lead(step) over by_step - step)) as later
    from average_shares
    semi join usable_checkpoints using (run, step)
    window by_step as (partition by run order by step)
)

select
    'warning' as severity,
    run,
    step,
    '*' as name,
    format(
        'Since step {} the average closed {:.0f}% of its gap to the weights, and in the interval before {:.2g}%. '
        || 'Probably a resume set it to the live weights: check that it loads the saved average.', since, 100 * share, 100 * usual
    ) as message
from jumps
cross join thresholds
where usual > 0 and share > ema_jump * expected and share > 0.2 and (later < 0.8 * share or later > 0.8) is not false
)$sql$,
'finding_ema_stuck': $sql$finding_ema_stuck as materialized (
with averages as (
    select run, step, digest, first_value(digest) over (partition by run order by step desc) as last_digest
    from role_totals
    semi join usable_checkpoints using (run, step)
    where role = 'ema'
),

still as (
    select run, min(step) as since, min(step, 2)[2] as step, max(averages.step) as last_step, count(*) as n
    from averages
    where digest = last_digest
    group by run
    having n > 1
)

select
    'warning' as severity,
    run,
    step,
    '*' as name,
    format(
        'The average of the weights is the same, bit for bit, in {} checkpoints from step {} to {}, while the weights moved. '
        || 'Unless it is meant to start later, check that it is updated, and that it is kept in float32.', n, since, last_step
    ) as message
from still
)$sql$,
'finding_empty_checkpoint': $sql$finding_empty_checkpoint as materialized (
select
    'error' as severity,
    run,
    step,
    '*' as name,
    format(
        '{} of its {} weights have no elements. Probably sharded parameters were saved without being gathered, as can happen '
        || 'under ZeRO 3 or FSDP. Look for the weights in the trainer''s own shards, and gather them before a save.',
        n_empty, n_tensors
    ) as message,
    max(step) over (partition by run) as until
from role_totals
semi join (from scanned where complete) using (run, step)
where role = 'weight' and 2 * n_empty > n_tensors
qualify step = min(step) over (partition by run)
)$sql$,
'finding_eps_dominated': $sql$finding_eps_dominated as materialized (
with by_step as (
    select
        run,
        step,
        count(*) as n_tensors,
        count(*) filter (n_eps > eps_share * n_positive) as n_dominated,
        arg_max((name, n_eps / n_positive, eps), (n_eps / n_positive, n_positive))
            filter (n_eps > eps_share * n_positive) as worst,
        bool_or(n_eps > eps_share * n_positive and not regexp_matches(name, 'emb|wte|wpe|tok|bias$|^#')) as is_unusual
    from stored('moments')
    cross join thresholds
    where not is_slice and n_positive > 0 and n_eps is not null
    group by run, step
),

solved as (
    select run, step, true as is_solved
    from checkpoints
    inner join (select run, name as loss_name, max(value) as largest from losses where isfinite(value) group by all) using (run, loss_name)
    where abs(loss) < 0.001 * largest
)

select
    case when 2 * n_dominated > n_tensors and is_solved is null then 'warning' else 'note' end as severity,
    run,
    step,
    worst[1] as name,
    format(
        'In {} of {} parameters sqrt(v) is mostly below eps = {}; in {}, for {:.0f}% of the elements. '
        || if(is_solved, 'The loss is next to zero by now, which would explain it.',
            'Epsilon then shrinks the updates: lower it, or look for a loss that is scaled down.'),
        n_dominated, n_tensors, digits(worst[3]), worst[1], 100 * worst[2]
    ) as message
from by_step
left join solved using (run, step)
semi join usable_checkpoints using (run, step)
where is_unusual or 2 * n_dominated > n_tensors
qualify row_number() over (partition by run order by severity = 'note', step) = 1
)$sql$,
'finding_foreign_checkpoint': $sql$finding_foreign_checkpoint as materialized (
with blamed as (
    select
        *,
        lead(since) over by_step = step as is_alone,
        if(position = 1 and is_alone is not true, since, step) as odd_step
    from breaks
    where not is_by_training
    window by_step as (partition by run order by step)
    qualify lag(step) over by_step is distinct from since
)

select
    'warning' as severity,
    blamed.run,
    odd_step as step,
    '*' as name,
    format(
        'Its matrices correlate by {:.2f} with those of step {}, where the intervals nearby predict {:.2f}. ',
        correlation, if(odd_step = blamed.since, blamed.step, blamed.since), expected
    ) || case
        when odd_step = blamed.since then 'It is probably not the start of this run, so drift from it means nothing.'
        when is_alone then 'Nor do they fit the next, so it is probably from another run. Check where the file came from.'
        else 'Probably training began anew from other weights, or two runs share this folder. Check what was loaded here.'
    end as message,
    if(is_alone, next_step, blamed.step) as until
from blamed
inner join intervals using (run, step)
)$sql$,
'finding_frozen_moved': $sql$finding_frozen_moved as materialized (
with declared as (
    select run, step, name, tensor, selector, digest, dtype, is_buffer
    from stored('tensors')
    inner join stored('frozen') using (run, name)
    semi join usable_checkpoints using (run, step)
    where role = 'weight'
),

measured as (
    select run_b as run, step_b as step, name, kind, n_changed, numel, linf
    from weight_changes
    semi join (select run as run_b, name from stored('frozen')) using (run_b, name)
    where kind in ('initial', 'base') and n_changed > 0
),

moved as (
    select run, step, tensor, selector, is_buffer, kind, n_changed, numel, linf
    from declared
    left join measured using (run, step, name)
    qualify n_changed > 0 or digest <> first_value(digest) over (partition by run, name, dtype order by step)
)

select
    'error' as severity,
    run,
    step,
    tensor as name,
    format('It is declared frozen by {}, but ', selector) || coalesce(
        format('{} of {} elements changed, by up to {}', n_changed, numel, digits(linf))
        || if(kind = 'base', ', since the base', ''),
        'its digest changed'
    ) || if(
        is_buffer,
        '. It is no parameter, so requires_grad does not hold it: put its module in eval mode, or leave it out of the selector.',
        '. Check requires_grad, and weight decay, which also moves a weight whose gradient is masked.'
    ) as message
from moved
qualify row_number() over (partition by run, tensor order by step, kind, selector) = 1
)$sql$,
'finding_frozen_statistics_moved': $sql$finding_frozen_statistics_moved as materialized (
with modules as (
    select run_b as run, step_b as step, regexp_replace(name, '\.\w+$', '') as module
    from stored('diffs')
    semi join usable_checkpoints on run = run_b and step = step_b
    where kind = 'previous' and role = 'weight' and name in (
        select unnest([name, replace(name, '.running_mean', '.weight'), replace(name, '.running_mean', '.bias')])
        from stored('architectures')
        where name like '%.running_mean'
    )
    group by all
    having max(n_changed) filter (is_buffer) > 0 and max(n_changed) filter (not is_buffer) = 0
)

select
    'note' as severity,
    run,
    step,
    min(module) || '.running_mean' as name,
    format(
        'The running statistics of {} changed, though its weight and bias did not{}. '
        || 'If it is meant to be frozen, put it in eval mode.',
        min(module), if(count(*) > 1, format(', and so in {} more', count(*) - 1), '')
    ) as message
from modules
group by run, step
qualify step = min(step) over (partition by run)
)$sql$,
'finding_gradient_scale': $sql$finding_gradient_scale as materialized (
with sizes as (
    select
        run, min(step) as step, max(step) as last_step, median(size) as size, max(size) < 1.1 * min(size) as is_constant,
        norm_name, least_norm, usual_norm, top_norm
    from gradient_records
    where usual_norm > 0
    group by run, norm_name, least_norm, usual_norm, top_norm
),

accumulation as (
    select
        run,
        max(try_cast(value as double)) filter (regexp_matches(lower(key), 'accum') and not has_word(key, 'eval')) as n_parts,
        bool_or(regexp_matches(key, 'accelerator_config|accumulate_grad_batches')) as divides_itself
    from configs
    group by run
),

loss_ratios as (
    select run, any_value(ending) filter (kind = 'training_loss') / nullif(any_value(ending) filter (kind = 'validation_loss'), 0) as loss_ratio
    from trends
    group by run
),

judged as (
    select
        *,
        case
            when size < 0.01 and usual_norm > 100 * size
                then 'Probably they are clipped while they are still scaled. Call the scaler''s unscale_ before clipping.'
            when size > 1000 * top_norm then 'Probably they reach the optimizer still scaled. Step through the scaler.'
            when is_clipped and n_parts >= 4 and usual_norm / size between least(3, n_parts / 4) and 3 * n_parts
                and (not divides_itself or loss_ratio > 0.6 * n_parts)
                then format('So every step is clipped. Check that the loss is divided by the {:.0f} accumulation steps.', n_parts)
        end as cause
    from (select *, is_constant and least_norm > 1.05 * size and usual_norm > 2 * size as is_clipped from sizes)
    left join accumulation using (run)
    left join loss_ratios using (run)
)

select
    if(cause is null, 'note', 'warning') as severity,
    run,
    step,
    '*' as name,
    format('The median of {} is {}, but Adam''s moments show gradients of norm {}. ', norm_name, digits(usual_norm), digits(size))
    || coalesce(cause, 'So every step is clipped. Unless that is meant, check that the loss is a mean and not a sum.') as message,
    if(cause is null, -1, last_step) as until,
    norm_name as subject
from judged
where cause is not null or is_clipped
)$sql$,
'finding_misplaced_checkpoint': $sql$finding_misplaced_checkpoint as materialized (
with path as (
    select
        run, step, since, lead(step) over by_step as next_step,
        least(moves.l2, lead(moves.l2) over by_step) as nearer,
        drift.l2 > lead(drift.l2) over by_step or drift.l2 < lag(drift.l2) over by_step as turns
    from moves
    inner join drift using (run, step)
    window by_step as (partition by run order by step)
),

needed as materialized (
    from sketches where run in (select run from path where turns)
),

detours as (
    select path.*, sketch_distance(a, b) as across
    from path
    inner join needed as a on a.run = path.run and a.step = since
    inner join needed as b on b.run = path.run and b.step = next_step
    where turns and nearer > 1.04 * across
    qualify row_number() over (partition by path.run order by nearer / across desc) <= 5
),

elsewhere as (
    select
        detours.run, detours.step, next_step, nearer, across,
        min({'l2': sketch_distance(here, there), 'step': there.step}) as nearest
    from detours
    inner join needed as here using (run, step)
    inner join needed as there on there.run = detours.run and there.step not in (since, detours.step, next_step)
    where here.basis = there.basis
    group by all
),

approached as (
    select run, since_step, list({'l2': l2, 'step': step} order by step) as drifts, list_min(drifts[2:]) as nearest
    from drift
    semi join finite_checkpoints using (run, step)
    where step >= (select min(step) from moves where moves.run = drift.run)
    group by run, since_step
)

select
    'warning' as severity,
    run,
    step,
    '*' as name,
    format(
        'It is {} from the nearer of its neighbours, which are about {} apart, and about {} from step {}. '
        || 'Probably it holds the weights of another step. Check where the file came from.',
        digits(nearer), digits(across), digits(nearest.l2), nearest.step
    ) as message,
    greatest(next_step, if(nearest.l2 = 0, nearest.step, 0)) as until
from elsewhere
where nearest.l2 < 0.8 * nearer
union all
select
    'warning',
    run,
    since_step,
    '*',
    format(
        'The run is {} from it at step {}, and then comes closer, to {} at step {}. '
        || 'Probably it holds the weights of a later step, so drift from it means nothing. Check where the file came from.',
        digits(drifts[1].l2), drifts[1].step, digits(nearest.l2), nearest.step
    ),
    nearest.step
from approached
where
    nearest.l2 < 0.6 * drifts[1].l2 and nearest.step > drifts[2].step
    and list_max([each.l2 for each in drifts[2:] if each.step <= nearest.step]) < drifts[1].l2
    and drifts[2].l2 > 1.2 * nearest.l2
)$sql$,
'finding_mixed_checkpoint': $sql$finding_mixed_checkpoint as materialized (
with matrices as (
    select run, step, name, digest
    from stored('tensors')
    semi join intervals using (run, step)
    where role = 'weight' and not is_buffer and not is_slice and numel >= 32 and contains(shape, ',') and min < max
),

twice as (
    select run, name, min(step) as early, max(step) as late
    from matrices
    semi join (select digest from stored('tensors') where role = 'weight' group by digest having count(*) > 1) using (digest)
    group by run, name, digest
    having count(*) = 2
),

jumps as (
    select
        run, name, early, late,
        bool_or(step_a = early and step_b = late) as is_adjacent,
        min(sq) filter (sq > 0 and early in (step_a, step_b)) as at_early,
        min(sq) filter (sq > 0 and late in (step_a, step_b)) as at_late,
        bool_and(n_changed = 0 or 10 * n_changed > numel) filter (step_a = late or step_b = early) as moves_plainly
    from twice
    inner join (select *, run_b as run from stored('diffs') where kind = 'previous' and role = 'weight') using (run, name)
    group by run, name, early, late
),

counted_on as (
    select run, name, early, late, true as has_counted
    from twice
    inner join stored('moments') using (run, name)
    where step in (early, late)
    group by all
    having max(optimizer_step) > min(optimizer_step) and min(lr) > 0
),

mixed as (
    select
        run, if(sum(at_early) > sum(at_late), early, late) as step, early + late - step as other,
        count(*) as n, min(name) as name
    from jumps
    left join counted_on using (run, name, early, late)
    where at_early > 0 and at_late > 0 and (not is_adjacent or has_counted and moves_plainly)
    group by run, early, late
)

select
    'warning' as severity,
    run,
    step,
    name,
    format(
        '{} of its matrices, such as {}, are bit for bit those of step {}, and the rest are not. '
        || 'Probably a shard of one step was saved or copied into another. Check the files of both.', n, name, other
    ) as message,
    next_step as until
from mixed
inner join intervals using (run, step)
qualify row_number() over (partition by run, step order by n desc) = 1
)$sql$,
'finding_moment_underflow': $sql$finding_moment_underflow as materialized (
select
    'warning' as severity,
    run,
    step,
    '*' as name,
    format(
        'In at least {:.0f}% of the elements the second moment is zero and the first is not, so their update is m / eps. '
        || 'Probably it underflowed{}. Keep and save it in float32 or bfloat16.',
        100 * (v.n_zero - m.n_zero) / v.numel, if(v.bits < 32, format(' in its {} bits', v.bits), '')
    ) as message,
    max(step) over (partition by run) as until
from (from role_totals where role = 'exp_avg_sq') as v
inner join (from role_totals where role = 'exp_avg') as m using (run, step, numel)
semi join usable_checkpoints using (run, step)
where v.n_zero - m.n_zero > 0.05 * v.numel
qualify step = min(step) over (partition by run)
)$sql$,
'idle_tensors': $sql$idle_tensors as materialized (
with traces as (
    select run, step, name, role = 'weight' as is_adapter, bool_and(n_zero = numel) as is_idle
    from stored('tensors')
    where numel > 0 and not is_slice
        and (role in ('exp_avg', 'exp_avg_sq', 'momentum_buffer', 'square_avg') or role = 'weight' and contains(name, 'lora_B'))
    group by run, step, name, is_adapter
)

select run, step, name, is_adapter, count(*) over (partition by run, step, is_adapter) as n
from traces
qualify is_idle
)$sql$,
'finding_no_gradient': $sql$finding_no_gradient as materialized (
with latest as (
    from idle_tensors
    semi join (from intervals where from_end = 1 and coalesce(optimizer_step, step) >= 20) using (run, step)
    anti join stored('frozen') using (run, name)
    where not has_word(name, 'pooler')
),

parts as (
    select
        run, step, is_adapter, count(*) as n_idle, any_value(n) as n, min(name) as first, max(name) as last,
        array_to_string(string_split(first, '.')[:list_position([a[1] = a[2] for a in list_zip(string_split(first, '.'), string_split(last, '.'))], false) - 1], '.') as part
    from latest
    group by run, step, is_adapter
    having n_idle < any_value(n) or not is_adapter
)

select
    if(is_adapter and n_idle < 0.05 * n, 'note', 'warning') as severity,
    run,
    step,
    first as name,
    format(
        '{} of {} {}{}, such as {}. No gradient has ever reached them. Check that this part is used in the forward pass, that its '
        || 'inputs occur in the data, and that nothing detaches its output.',
        n_idle, n, if(is_adapter, 'lora_B matrices are still zero', 'parameters have moments of exactly 0'),
        coalesce(', all in ' || nullif(part, ''), ''), first
    ) as message
from parts
qualify row_number() over (partition by run order by severity = 'note', not is_adapter) = 1
)$sql$,
'finding_non_finite': $sql$finding_non_finite as materialized (
with earliest as (
    from non_finite_tensors
    qualify step = min(step) over (partition by run)
),

worst as (
    select run, step, count(*) as n_tensors, arg_min(earliest, (role <> 'weight', -n_nonfinite / numel, name)) as t
    from earliest
    group by run, step
),

bad_losses as (
    select
        run, name,
        max(step) filter (isfinite(value)) as last_finite,
        max(step) filter (not isfinite(value)) > coalesce(last_finite, 0) as lasts,
        bool_or(is_saved and not isfinite(value)) as is_saved,
        bool_or(is_of_training) as is_of_training,
        min(place) as place,
        min(step) filter (not isfinite(value)) as first_step,
        count(*) filter (not isfinite(value)) as n_bad,
        count(*) as n
    from losses
    anti join worst using (run)
    where step > 0
    group by run, name
    having n_bad > 0
)

select
    'error' as severity,
    run,
    least(step, diverged_at) as step,
    t.name as name,
    if(diverged_at < worst.step, format('The loss is not finite from here on. At step {}, ', worst.step), '') || format(
        '{} of {} elements of {} ({}) are NaN or infinite, and {} tensors in all hold some. '
        || 'Look at the loss and the gradient norm before this step, and resume from an earlier checkpoint.',
        t.n_nonfinite, t.numel, t.name, t.role, n_tensors
    ) as message,
    null as subject
from worst
left join run_breakdowns using (run)
union all
select
    case when lasts and is_of_training then 'error' when lasts or is_saved then 'warning' else 'note' end,
    run,
    first_step,
    '*',
    format(
        '{} is NaN or infinite in {} of its {} values, {}, though the saved weights are finite. '
        || 'An overflow whose update was skipped, or a batch with no labels, would do that. Look at the data at this step.',
        name, n_bad, n, if(lasts, 'and in its last', 'but not in its last')
    ),
    name
from bad_losses
qualify row_number() over (partition by run order by lasts desc, is_saved desc, place, name) = 1
)$sql$,
'new_phases': $sql$new_phases as materialized (
with shapes as (
    select run, step, n_groups, n_tensors
    from (
        select run, step, max(n_tensors) as n_tensors
        from role_totals
        where role not in ('weight', 'ema', 'master', 'grad', 'lora_delta')
        group by all
    )
    full join (
        select run, step, count(*) as n_groups from stored('facts') where kind = 'optimizer' and key like '%.lr' group by all
    ) using (run, step)
)

select run, step
from shapes
window by_step as (partition by run order by step)
qualify n_groups <> lag(n_groups) over by_step or n_tensors <> lag(n_tensors) over by_step
)$sql$,
'optimizer_changes': $sql$optimizer_changes as materialized (
select *, count(*) over (partition by run, key) as n_changes
from (
    select
        run, step, key, value,
        lag(value) over by_step as before,
        lag(step) over by_step as since,
        count(*) over (partition by run, key) - 1 as n_intervals
    from stored('facts')
    semi join usable_checkpoints using (run, step)
    where kind = 'optimizer' and (key like '%.weight_decay' or key like '%.betas' or key like '%.eps')
    window by_step as (partition by run, key order by step)
)
where before <> value and try_cast(before as double) = try_cast(value as double) is not true
)$sql$,
'finding_optimizer_reset': $sql$finding_optimizer_reset as materialized (
with counters as (
    select
        run, step, owner, layout, optimizer_step as counter,
        lag(optimizer_step) over by_step as before,
        lag(step, 1, 0) over by_step as since,
        (counter - coalesce(before, 0)) / nullif(step - since, 0) as pace
    from path_checkpoints
    where optimizer_step is not null
    window by_step as (partition by run order by step)
),

paced as (
    select
        *,
        least(lag(if(pace > 0, pace, null)) over by_step, lead(if(pace > 0, pace, null)) over by_step) as usual_pace,
        max(pace) over (partition by run) as fastest
    from counters
    window by_step as (partition by run order by step)
),

signs as (
    select
        run, step, 1 as rank,
        format(
            'The optimizer''s counter was {} at step {}, and is {} now{}', fallen.before, since, fallen.counter,
            if(n_behind < n, format(', in {} of {} parameters, such as {}', n_behind, n, fallen.name), '')
        ) as sign
    from state_changes
    where n_fallen > 0
    union all
    select
        run, step, 2,
        format(
            'In {} of {} parameters the second moment is lower than any training since step {} could leave it, '
            || 'though the counter went on', n_too_low, n_bounded, since
        )
    from state_changes
    where is_zeroed
    union all
    select run, step, 3, format('The optimizer''s counter was {} at step {}, and is only {} now', before, since, counter)
    from paced
    where counter < before or before > 20 and counter > before and counter <= usual_pace * (step - since)
    union all
    select run, step, 4, format('The optimizer''s counter is only {} at step {}', counter, step)
    from paced
    where before is null and owner = run and counter < 0.9 * step - 20 and (fastest between 0.9 and 1 or layout = 'hf_trainer')
),

deliberate as (
    select run, step, true as is_deliberate from new_phases
    union
    select run, step, true from optimizer_changes where n_changes < 3
)

select
    if(is_deliberate, 'note', 'warning') as severity,
    run,
    step,
    '*' as name,
    sign || if(
        is_deliberate,
        '. Its settings or parameters changed too, so this is probably a new phase with a new optimizer.',
        '. Probably a resume lost its state: check that it loads the optimizer''s state dict.'
    ) as message
from signs
left join deliberate using (run, step)
qualify row_number() over (partition by run, step order by rank) = 1
)$sql$,
'finding_optimizer_state_mismatch': $sql$finding_optimizer_state_mismatch as materialized (
select
    'warning' as severity,
    run,
    step,
    lowest.name as name,
    format(
        'In {} of {} parameters the second moment is lower than any training since step {} could leave it: '
        || 'in {}, {} of that bound. A resume may have given state to other parameters, or lost a part of it. '
        || 'Check that the parameters come in the same order each time, which those of a set do not.',
        n_too_low, n_bounded, since, lowest.name, digits(lowest.share)
    ) as message
from state_changes
where n_too_low > 0 and not (starts_with(lowest.name, '#') and (run, step) in (select (run, step) from new_phases))
)$sql$,
'outlier_norms': $sql$outlier_norms as materialized (
select run, step, 'weight norm' as metric, l2 as value, outlier_weight_ratio as ratio, 0 as since from model_norms cross join thresholds
union all
select run, step, 'first moment''s norm', exp_avg_l2, outlier_moment_ratio, 0 from moment_totals cross join thresholds
union all
select run, step, 'second moment''s root mean', sqrt(abs(exp_avg_sq_mean)), outlier_moment_ratio, 0
from moment_totals cross join thresholds
union all
select run, step, 'drift', coalesce(l2_beyond_cast, l2), outlier_drift_ratio, since_step from drift cross join thresholds
)$sql$,
'finding_outlier_run': $sql$finding_outlier_run as materialized (
with spans as (
    select cohort, run, max(max(step)) over (partition by cohort) as last_step from peers group by cohort, run
),

tenths as (
    select cohort, run, ceil(10 * step / last_step) as place, max(step) as step, name as metric, median(value) as value
    from curves
    inner join spans using (run)
    where isfinite(value) and step between 1 and last_step
        and better is not null and kind in ('training_loss', 'validation_loss', 'score') and not has_word(name, 'best')
    group by cohort, run, place, name
),

noises as (
    select cohort, metric, max(centre) - min(centre) as reach, quantile_cont(abs(value - centre), 0.6) as noise
    from (select *, median(value) over (partition by cohort, metric, place) as centre from tenths)
    group by cohort, metric
),

figures as (
    select cohort, run, step, step as place, since, metric, value, ratio, null as reach, null as noise
    from outlier_norms
    inner join peers using (run, step)
    where value > 0
    union all
    select cohort, run, step, place, 0, metric, value, 1.1, reach, noise
    from tenths
    inner join noises using (cohort, metric)
    where reach > 0 and value > 0
),

judged as (
    select
        run, step, metric, value, others.n + 1 as n_runs, others.centre as centre,
        abs(value - centre) > greatest(outlier_deviations * 1.4826 * greatest(others.deviation, noise), reach / 3)
        and greatest(value / centre, centre / value) > ratio as is_far
    from (
        select *, {'n': count(*) over alike, 'centre': median(value) over alike, 'deviation': mad(value) over alike} as others
        from figures
        window alike as (
            partition by cohort, place, since, metric order by run
            rows between unbounded preceding and unbounded following exclude current row
        )
    )
    cross join thresholds
    where others.n + 1 >= outlier_min_runs
),

far as (
    select
        run, metric, count(*) as n_steps, count(*) filter (is_far) as n_far, min(step) filter (is_far) as first_step,
        arg_max(judged, step) filter (is_far) as latest
    from judged
    group by run, metric
    having 2 * n_far > n_steps
)

select
    'warning' as severity,
    run,
    first_step as step,
    '*' as name,
    format(
        'Its {} is far from the other {} seeds'' at {} of {} steps: {} against their median of {} at step {}. {}',
        metric, latest.n_runs - 1, n_far, n_steps, digits(latest.value), digits(latest.centre), latest.step,
        coalesce('Its optimizer alone has ' || its_settings || '.', 'Compare its settings, code and data with theirs.')
    ) as message,
    metric as subject
from far
left join (select distinct run, its_settings from peers) using (run)
qualify row_number() over (partition by run order by n_far desc, metric desc) = 1
)$sql$,
'finding_overfitting': $sql$finding_overfitting as materialized (
select
    'note' as severity,
    run,
    held_out.worse_from as step,
    '*' as name,
    held_out.story || format(
        ', while {} fell to {}. Probably the model is learning its training data by heart. Take an earlier checkpoint, which '
        || '`ckptdiff timeline` names, and check that all of the data is used.', training.name, digits(training.ending)
    ) as message,
    held_out.name as subject
from (from trends where kind = 'validation_loss') as held_out
inner join (from trends where kind = 'training_loss') as training using (run)
where held_out.is_worse and training.has_improved and training.lost < 0.15 and training.best_step > held_out.best_step
)$sql$,
'finding_precision_dropped': $sql$finding_precision_dropped as materialized (
with narrowed as (
    select
        run, step, role, bits, lag(bits) over by_step as before, lag(step) over by_step as since,
        from_end = 1 and count(*) over (partition by run, step) = 1 as is_export
    from role_totals
    inner join intervals using (run, step)
    semi join (from scanned where complete) using (run, step)
    window by_step as (partition by run, role order by step)
    qualify bits < before
)

select
    if(is_export, 'note', 'warning') as severity,
    run,
    step,
    '*' as name,
    format('Its {} tensors had {} bits at step {}, and some or all have {} now. ', role, before, since, bits) || if(
        is_export,
        'It is the last checkpoint and has no optimizer, so it may be an export.',
        'Probably a resume loaded the model in a narrower dtype, in which small updates are lost. Check the dtype that it asks for.'
    ) as message
from narrowed
qualify row_number() over (partition by run, step order by role <> 'weight', role) = 1
)$sql$,
'finding_ranks_out_of_sync': $sql$finding_ranks_out_of_sync as materialized (
select
    'error' as severity,
    run,
    step,
    arg_max(name, value) as name,
    format(
        '{} of {} replicated parameters differ between {}: {} by {} of its norm in rank {}. Probably their gradients are not '
        || 'reduced, or a rank skipped an update. Only rank 0 is in the other views; `ckptdiff diff` takes two ranks'' files.',
        count(*) filter (other <> ''), count(*) filter (name <> '*'),
        coalesce('the ' || max(numel) filter (name = '*') || ' ranks', 'ranks'), arg_max(name, value), digits(max(value)), arg_max(other, value)
    ) as message
from stored('surveys')
semi join usable_checkpoints using (run, step)
where kind = 'replicas'
group by run, step
having max(value) > 0
qualify step = min(step) over (partition by run)
)$sql$,
'finding_reward_collapsed': $sql$finding_reward_collapsed as materialized (
select
    if(is_recovering, 'note', 'warning') as severity,
    run,
    worse_from as step,
    '*' as name,
    story || if(
        is_recovering,
        '. It is rising again, so this may be a new phase with harder tasks.',
        '. Probably the policy collapsed. Look at its entropy, its KL term and some rollouts from here on, and resume from before.'
    ) as message,
    if(is_recovering, -1, last_step) as until,
    trends.name as subject
from trends
where kind = 'reward' and is_worse and ending - best > 0.25 * abs(best) and (has_improved and lost > 0.6 or best < 0 and ending > best / 3)
)$sql$,
'finding_schedule_restart': $sql$finding_schedule_restart as materialized (
with saved as (
    select
        run, step, split_part(key, '.', 1) as scheduler,
        max(try_cast(value as bigint)) filter (key like '%.last_epoch') as counter,
        bit_xor(hash(key || ' ' || if(regexp_matches(key, '\.(base_lrs|T_max|gamma|total_\w+|\w+_factor)$'), value, ''))) as design
    from (select run as owner, * exclude (run) from stored('facts'))
    inner join path_checkpoints using (owner, step)
    where kind = 'scheduler' and key not like '%.%.%'
    group by run, step, scheduler
    having counter is not null
),

counted_on as (
    select
        run, step, counter, lag(counter) over by_step as before, lag(step) over by_step as since,
        design <> lag(design) over by_step as is_another,
        (before - lag(counter, 2, 0) over by_step) / nullif(since - lag(step, 2, 0) over by_step, 0) as pace
    from saved
    window by_step as (partition by run, scheduler order by step)
)

select
    if(is_another, 'note', 'warning') as severity,
    run,
    step,
    '*' as name,
    format('The scheduler''s counter was {} at step {}, and is {} now. ', before, since, counter) || if(
        is_another,
        'Its settings changed too, so this is probably a new phase.',
        'Probably a resume began the schedule again: check that it loads the scheduler''s state dict.'
    ) as message
from counted_on
where counter < before or pace between 0.9 and 1 and before >= 0.9 * since and (before > 20 or before = since and before >= 10) and counter <= step - since
qualify row_number() over (partition by run, step order by severity desc) = 1
union all
select
    'note',
    run,
    min(step),
    '*',
    'The learning rate rose again after it had fallen. That is a warm restart, or else a resume began the schedule again. '
    || 'No scheduler was saved that could tell which.'
from (from moves qualify lr_b > 1.5 * lr_a and bool_or(lr_b < lr_a) over (partition by run order by step))
anti join saved using (run)
group by run
)$sql$,
'finding_seed_ignored': $sql$finding_seed_ignored as materialized (
with heads as materialized (
    from sketch_heads semi join (select unnest([run_a, run_b]) as run, step from reseeded) using (run, step)
),

close as materialized (
    select run_a, run_b, reseeded.step, seed_a, seed_b, moved
    from reseeded
    inner join heads as a on a.run = run_a and a.step = reseeded.step
    inner join heads as b on b.run = run_b and b.step = reseeded.step
    cross join thresholds
    where list_distance(a.head, b.head) < rerun_gap * moved
),

needed as materialized (
    from sketches semi join (select unnest([run_a, run_b]) as run, step from close) using (run, step)
),

measured as materialized (
    select close.*, sketch_distance(a, b) as distance
    from close
    inner join needed as a on a.run = run_a and a.step = close.step
    inner join needed as b on b.run = run_b and b.step = close.step
)

select
    'warning' as severity,
    run_b as run,
    step,
    '*' as name,
    format(
        'Its seed is {}, and that of {} is {}, yet they are about {} apart, where one interval moves them {}. '
        || 'Probably the seed does not reach the initialisation or the data. Count the two as one, and look for a fixed seed.',
        seed_b, run_a, seed_a, digits(distance), digits(moved)
    ) as message
from measured
cross join thresholds
where distance < rerun_gap * moved
qualify row_number() over (partition by run_b order by run_a) = 1
)$sql$,
'finding_setting_changed': $sql$finding_setting_changed as materialized (
with changes as (
    select
        *,
        n_changes > 1 and 2 * n_changes > n_intervals or n_changes > 2
        or key like '%betas' and run in (select run from stored('facts') where key like 'optimizer%.max_momentum') as is_scheduled
    from optimizer_changes
    qualify not is_scheduled or step = min(step) over (partition by run, key)
),

judged as (
    select
        *,
        case
            when is_scheduled then 'It goes on changing, so it probably follows a schedule.'
            when (run, step) in (select (run, step) from new_phases) then 'The groups changed too, so this is probably a new phase.'
            when n_intervals = 1 then 'Two checkpoints cannot show whether it follows a schedule.'
        end as innocent
    from changes
)

select
    if(innocent is null, 'warning', 'note') as severity,
    run,
    step,
    '*' as name,
    format('{} was {} at step {}, and is {} now', key, before, since, value)
    || if(count(*) over alike > 1, format(', one of {} settings that changed. ', count(*) over alike), '. ')
    || coalesce(innocent, 'A resume may have used other flags, or defaults. If that was not meant, resume from the earlier step.') as message,
    key || case when key not like '%betas' then '' when split_part(before, ',', 1) = split_part(value, ',', 1) then '[1]' else '[0]' end as subject
from judged
window alike as (partition by run, step)
qualify row_number() over (partition by run, step order by innocent is not null, key) = 1
)$sql$,
'finding_setting_ignored': $sql$finding_setting_ignored as materialized (
with spellings (word, pattern) as (
    values ('lr', 'lr|learning_rate|max_lr|base_lr'), ('weight_decay', 'weight_decay|wd'), ('eps', '(adam_)?eps(ilon)?'),
    ('momentum', 'momentum'), ('beta1', '(adam_)?beta_?1'), ('beta2', '(adam_)?beta_?2')
),

named as (
    select key, word
    from (select distinct key from stored('facts') where kind = 'config')
    inner join spellings on regexp_full_match(lower(key), '((\w+\.)*(optim\w*|train\w*|solver)\.)?(' || pattern || ')')
),

changes as (
    select run, step, key, word, try_cast(value as double) as wanted, lag(wanted) over (partition by run, key order by step) as before
    from stored('facts')
    inner join named using (key)
    semi join usable_checkpoints using (run, step)
    where kind = 'config'
    qualify wanted <> before
),

in_force as (
    select run, step, replace(regexp_extract(key, '[^.]*$'), 'initial_', '') as setting, value, key as held_as
    from stored('facts')
    semi join changes using (run, step)
    where kind = 'optimizer'
)

select
    'warning' as severity,
    run,
    step,
    '*' as name,
    format(
        'The config''s {} went from {} to {}, but the optimizer still has {}. Probably loading its state dict put the old value back. '
        || 'Set the new one in its param_groups after that.', key, digits(before), digits(wanted), digits(before)
    ) as message,
    min(held_as) filter (held = before) as subject
from (
    select
        run, step, key, before, wanted, held_as || if(setting = 'betas', '[' || (right(word, 1)::int - 1) || ']', '') as held_as,
        try_cast(if(setting = 'betas', split_part(trim(value, '[]'), ',', right(word, 1)::int), value) as double) as held
    from changes
    inner join in_force using (run, step)
    where setting = if(word like 'beta%', 'betas', word)
)
group by run, step, key, before, wanted
having bool_or(held = before) and not bool_or(held = wanted)
qualify row_number() over (partition by run, step order by key) = 1
)$sql$,
'finding_stale_gradients': $sql$finding_stale_gradients as materialized (
with runs_held as (
    select
        run, min(step) as step, max(step) as last_step, count(*) as n, median(steadiness) as usual, any_value(norm_name) as norm_name,
        coalesce(any_value(late_norm > 3 * early_norm), usual > 1 and arg_max(size, step) > 1.2 * arg_min(size, step)) as has_grown
    from gradient_records
    where beta1 >= 0.8
    group by run
    having min(steadiness) > 0.7 and usual > 0.8 and max(n_updates) >= 100
)

select
    'warning' as severity,
    run,
    step,
    '*' as name,
    format(
        'Adam''s m is {} times √v in its {} saves, where fresh gradients give about 0.25, and the gradients have grown. So each '
        || 'gradient is much like the one before. Probably they add up over the updates: check that zero_grad is called on all parameters.',
        digits(usual), n
    ) as message,
    last_step as until,
    norm_name as subject
from runs_held
where has_grown
)$sql$,
'finding_stuck_tensor': $sql$finding_stuck_tensor as materialized (
with recent as (
    select run, step, name, role, shape, dtype, digest, sq, numel, role in ('weight', 'master') as is_weight
    from stored('tensors')
    semi join (from intervals where from_end <= 3) using (run, step)
    where not is_slice and not is_buffer and numel > 0 and role not in ('ema', 'grad', 'lora_delta')
),

spans as (
    select run, min(step) as first_step, max(step) as step, count(*) as n_steps, max(lr) as late_lr, min(optimizer_step) as counter
    from intervals
    where from_end <= 3
    group by run
    having count(*) > 1
),

weights as (
    select
        run, name, any_value(shape) as shape, any_value(dtype) filter (role = 'weight') as dtype,
        any_value(numel) = 1 as is_scalar,
        count(distinct (role, digest)) = count(distinct role) and count(*) filter (role = 'weight') = any_value(n_steps) as is_unchanged,
        count(*) over (partition by run, any_value(shape)) as n_alike
    from recent
    inner join spans using (run)
    where is_weight
    group by run, name
),

of_roles as (
    select
        run, name, any_value(shape) as shape, bool_and(dtype = 'float32') as is_wide, count(distinct digest) > 1 as has_changed,
        arg_max(sq, step) <= 1e-6 * arg_min(sq, step) as has_faded
    from recent
    where not is_weight
    group by run, name, role
),

of_settings as (
    select
        run, name,
        max(optimizer_step) > min(optimizer_step) or min(states.step) > any_value(first_step) and any_value(counter) = 0 as has_counted,
        coalesce(max(lr) filter (states.step < spans.step), max(lr)) as lr,
        arg_max(sqrt(update_sq / numel), states.step) < 0.001 as is_faint
    from stored('moments') as states
    inner join spans using (run)
    where states.step between first_step and spans.step and not is_slice
    group by run, name
),

worked_on as (
    select
        run, name, any_value(shape) as shape, bool_and(is_wide) as is_wide, any_value(lr) as lr,
        bool_or(has_faded or is_faint) as has_no_gradient
    from of_roles
    inner join of_settings using (run, name)
    group by run, name
    having bool_or(has_changed or has_counted) and any_value(lr) > 0
),

stuck as (
    select run, name, dtype, is_scalar, is_wide, lr, has_no_gradient
    from weights
    inner join worked_on using (run, name)
    where is_unchanged
    union all
    select run, name, dtype, is_scalar, is_wide, lr, has_no_gradient
    from weights
    inner join (
        select run, shape, count(*) as n_alike, bool_and(is_wide) as is_wide, min(lr) as lr, bool_or(has_no_gradient) as has_no_gradient
        from worked_on
        where starts_with(name, '#')
        group by all
    ) using (run, shape, n_alike)
    where is_unchanged
),

explained as (
    select
        *,
        case
            when has_no_gradient then 'It gets next to no gradient: check that this is meant.'
            when is_scalar and dtype = 'float32' then 'It is a single number, so it is probably clamped at a limit.'
            when is_wide and dtype in ('bfloat16', 'float16')
                then 'Its state is float32, so probably only the saved copy is too coarse to show the updates.'
            when late_lr < if(dtype in ('bfloat16', 'float16'), 0.2, 0.001) * peak
                then 'The rate has decayed, and the updates are probably too small for ' || dtype || ' by now.'
        end as innocent
    from stuck
    inner join spans using (run)
    left join peak_rates using (run)
    anti join stored('frozen') using (run, name)
)

select
    if(innocent is null, 'warning', 'note') as severity,
    run,
    step,
    name,
    format(
        'No element changed between steps {} and {}, while the optimizer worked on it at a learning rate of {}. ',
        first_step, step, digits(lr)
    ) || coalesce(innocent, if(
        dtype in ('bfloat16', 'float16'),
        format('The updates are probably too small for {}: keep a float32 master copy, or raise the learning rate.', dtype),
        'The optimizer may hold another copy of it than the model, or something may overwrite it. Check where it is assigned.'
    )) as message
from explained
)$sql$,
'finding_tokens_untrained': $sql$finding_tokens_untrained as materialized (
with added as (
    select run, name, count(*) as n, arg_max(other, abs(ln(value + 1e-9))) as token, arg_max(value, abs(ln(value + 1e-9))) as size
    from (from stored('surveys') where kind = 'tokens' qualify step = max(step) over (partition by run))
    group by run, name
),

still as (
    select run, name, max(step) as step
    from stored('tensors')
    semi join added using (run, name)
    semi join usable_checkpoints using (run, step)
    where role = 'weight' and not is_slice
    group by run, name
    having count(*) > 1 and count(distinct digest) = 1
)

select
    if(size between 0.6 and 1.6, 'note', 'warning') as severity,
    run,
    step,
    name,
    format(
        'The tokenizer has {} added tokens, but no element of {} changes. The row of {} is {} times the usual size. If they are new, '
        || 'the model cannot learn them: add the embedding and the head to modules_to_save, or use trainable_token_indices.',
        n, name, token, digits(size)
    ) as message
from added
inner join still using (run, name)
anti join stored('frozen') using (run, name)
qualify row_number() over (partition by run order by severity = 'note', name) = 1
)$sql$,
'finding_untied_weights': $sql$finding_untied_weights as materialized (
with matrices as (
    select run, step, name, shape, digest
    from stored('tensors')
    semi join tying using (run)
    semi join usable_checkpoints using (run, step)
    where role = 'weight' and not is_slice and name in (
        select name from stored('architectures') where regexp_matches(name, '(head|output|wte|shared|emb\w*)\.weight$')
    )
)

select
    'warning' as severity,
    run,
    step,
    head.name,
    format(
        'The config ties the head to the embedding, but {} differs from {}. Probably moving, sharding or resizing the model broke '
        || 'the tie, and loading it will drop one of the two. Tie them again after that step, or correct the config.',
        head.name, min(embedding.name)
    ) as message
from matrices as head
inner join matrices as embedding using (run, step, shape)
where regexp_matches(head.name, '(^|\.)(lm_head|head|output)\.weight$') and regexp_matches(embedding.name, '(wte|shared|emb\w*)\.weight$')
group by run, step, head.name
having not bool_or(head.digest = embedding.digest)
qualify row_number() over (partition by run order by step, head.name) = 1
)$sql$,
'untrained_tensors': $sql$untrained_tensors as materialized (
with states as (
    select distinct run, name, shape, regexp_matches(role, 'row|col') as is_factored from stored('tensors')
    where role not in ('weight', 'ema', 'master', 'grad', 'lora_delta') and not is_slice
),

overwritten as (
    select run_b as run, name, count(*) filter (centred_dot < 0.75 * sqrt(centred_sq_a * centred_sq_b)) as n, count(*) as n_intervals
    from stored('diffs')
    where kind = 'previous' and role = 'weight' and is_matrix and not is_buffer and not is_slice
    group by run_b, name
    qualify n > 1 and 2 * n >= n_intervals and 4 * median(n) over (partition by run) < n
)

select run, name
from stored('tensors')
semi join states using (run)
anti join states using (run, name)
anti join (from states where starts_with(name, '#')) using (run, shape)
anti join (from states where starts_with(name, '#') and is_factored) using (run)
where role = 'weight' and not is_buffer and not is_slice
union
select run, name from overwritten anti join states using (run, name)
)$sql$,
'finding_update_spike': $sql$finding_update_spike as materialized (
with rivals as (
    select run, 1.5 as leeway from metric_kinds where kind in ('training_loss', 'loss_term') and better is null
    union
    select run, 1.5 from stored('facts') where key = 'optimizer1.0.lr'
),

scaled as (
    select
        now.run, now.step, now.position - past.position as back, past.l2,
        now.length / past.length as longer,
        coalesce(now.top_rate / nullif(past.rate, 0), 1) as faster,
        greatest(longer, sqrt(longer)) * coalesce(leeway * greatest(faster, 1), greatest(faster, sqrt(faster))) as scale
    from moves as now
    left join rivals on rivals.run = now.run
    inner join (select *, unnest([position + 1, position + 2]) as target from moves) as past
        on past.run = now.run and past.target = now.position
),

scales as (
    select
        run, step, max(scale) filter (back = 1) as scale_1, max(scale) filter (back = 2) as scale_2, max(scale * l2) as of_model
    from scaled
    group by all
    having count(*) = 2
),

of_tensors as (
    select
        run_b as run, step_b as step, name, is_matrix, numel, sq,
        lag(sq) over by_step as sq_1, lag(sq, 2) over by_step as sq_2, lead(sq) over by_step as sq_next
    from weight_changes as moved
    semi join moves on run = run_b and step = step_b
    anti join untrained_tensors as untrained on untrained.run = run_b and untrained.name = moved.name
    where kind = 'previous' and not is_buffer and not is_slice
    window by_step as (partition by hash(run_b, name) order by step_b)
),

totals as (
    select
        run, step,
        arg_max(name, sq) as most,
        sum(numel) filter (sq > 0) as numel,
        sum(sq) as sq_all,
        sqrt(sum(sq) filter (sq_1 > 0) / sum(sq_1) filter (sq_1 > 0)) as over_last,
        sqrt(sum(sq) filter (sq_1 > 0 and sq_next > 0) / sum(sq_next) filter (sq_1 > 0 and sq_next > 0)) as over_next,
        sqrt(sum(sq) filter (sq_1 > 0 and sq_2 > 0)) as l2,
        greatest(
            any_value(scale_1) * sqrt(sum(sq_1) filter (sq_2 > 0)), any_value(scale_2) * sqrt(sum(sq_2) filter (sq_1 > 0))
        ) as expected,
        max({'times': sqrt(sq / greatest(scale_1 * scale_1 * sq_1, scale_2 * scale_2 * sq_2)), 'name': name, 'sq': sq, 'numel': numel})
            filter (is_matrix and sq_1 > 0 and sq_2 > 0 and sq > 4 * greatest(scale_1 * scale_1 * sq_1, scale_2 * scale_2 * sq_2) and scale_1 > 0)
            as matrix
    from of_tensors
    left join scales using (run, step)
    group by run, step
),

limits as (
    select
        run, step, sqrt(sq_all / totals.numel) as rms,
        peak * coalesce(if(n_updates > 0, n_updates, null), optimizer_step)
        * (1 + decay * sqrt(weights.sq / weights.numel)) as most_rms
    from totals
    inner join moves using (run, step)
    inner join intervals using (run, step)
    inner join peak_rates using (run)
    inner join (from role_totals where role = 'weight' and bits = 32) as weights using (run, step)
    inner join (
        select run, step, sum(numel) as numel, coalesce(max(weight_decay), 0) as decay
        from stored('moments')
        where update_sq is not null and not is_slice
        group by all
    ) as adam using (run, step)
    where adam.numel >= totals.numel and rate > 0
),

by_the_log as (
    select
        run, step, since, most,
        logged_rate / nullif(lag(logged_rate) over by_step, 0) as faster, logged_rate / nullif(lead(logged_rate) over by_step, 0) as slower,
        length / lag(length) over by_step as longer, length / lead(length) over by_step as shorter,
        over_last / greatest(faster, sqrt(faster)) / pow(longer, if(longer > 1, 0.75, 0.5)) as against_last,
        if(shorter is null, against_last / 1.5, over_next / greatest(slower, sqrt(slower)) / sqrt(shorter)) as against_next
    from moves
    inner join totals using (run, step)
    anti join rivals using (run)
    window by_step as (partition by run order by step)
),

signs as (
    select
        run, step, 1 as rank, most as name,
        coalesce(totals.l2, if(is_estimate, moves.l2, null)) as moved,
        moved / if(is_estimate, of_model, coalesce(expected, of_model)) as times,
        format(
            'The weights moved {}{} since step {}: {} times what earlier intervals predict{}.',
            digits(moved), if(is_estimate, ' (an estimate)', ''), since, digits(times), coalesce(', and most in ' || most, '')
        ) as sign
    from moves
    inner join scales using (run, step)
    left join totals using (run, step)
    cross join thresholds
    where times > spike_factor and isfinite(times)
    union all by name
    select
        run, step, 2 as rank, most as name,
        format(
            'Each weight moved by {} (RMS), and most in {}. That is {} times what Adam can do at the highest rate on record.',
            digits(rms), most, digits(rms / most_rms)
        ) as sign
    from limits
    inner join totals using (run, step)
    cross join thresholds
    where rms > 0.6 * spike_factor * most_rms and most_rms > 0
    union all by name
    select
        run, step, 3 as rank, matrix.name as name,
        format('{} moved {} times as far as earlier intervals predict.', matrix.name, digits(matrix.times)) as sign
    from totals
    cross join thresholds
    where matrix.times > 2 * spike_factor and matrix.sq / matrix.numel > 4 * (sq_all - matrix.sq) / nullif(numel - matrix.numel, 0)
    union all by name
    select
        run, step, 4 as rank, most as name,
        format('Since step {} the weights moved {} times as far as the logged rate explains, and most in {}.', since, digits(against_last), most) as sign
    from by_the_log
    cross join thresholds
    where against_last > 1.5 * spike_factor and against_next > 1.5 * spike_factor and isfinite(against_last) and longer between 0.25 and 4
),

zeroed as (
    select run, step, sum(greatest(gained, 0)) / sum(numel) as share_zeroed
    from (
        select run, step, numel, n_zero - lag(n_zero) over (partition by run, name order by step) as gained
        from stored('tensors')
        semi join signs using (run)
        where role = 'weight' and not is_buffer and not is_slice
    )
    group by run, step
),

explained as (
    select
        run, step, position,
        case
            when share_zeroed > 0.005 then 'Many weights became zero, so this is probably pruning.'
            when (run, step) in (select (run, step) from new_phases) then 'The optimizer has other parameters, so this may be a new phase.'
            when (rate is null or lag(rate, 1, 0) over by_step is null) and (lead(l2 / length) over by_step < 0.5 * l2 / length) is not true
                then 'The learning rate is not on record, and nothing shows that the pace fell back, so the rate may just have risen.'
        end as innocent
    from moves
    inner join zeroed using (run, step)
    window by_step as (partition by run order by step)
)

select
    if(innocent is null and is_relearnt is not true, 'warning', 'note') as severity,
    run,
    coalesce(logged_step, spikes.step) as step,
    coalesce(name, '*') as name,
    coalesce(story || ', and the save of step ' || spikes.step || ' shows it too. ', '') || sign || ' ' || coalesce(
        innocent,
        if(is_relearnt, 'The loss went back to its start, so the data may have changed.', 'Look at the loss, the learning rate and the data in between.')
    ) as message,
    if(rank = 3, null, '*') as subject
from (from signs qualify row_number() over (partition by run, step order by rank) = 1) as spikes
inner join explained using (run, step)
left join loss_rises using (run, step)
left join (select run, start from trends where kind = 'training_loss') using (run)
cross join thresholds
cross join lateral (select level > 0.9 * start and times < 1.5 * spike_factor as is_relearnt)
qualify position - lag(position, 1, -1) over (partition by run order by spikes.step) > 1
)$sql$,
'finding_updates_rounded_away': $sql$finding_updates_rounded_away as materialized (
with changes as (
    select
        run_b as run, step_b as step, role, kind, sum(n_changed) / sum(numel) as share,
        sum(l1) / sum(n_changed) / sqrt(sum(sq_b) / sum(numel)) as stride
    from stored('diffs')
    where kind in ('initial', 'previous') and role in ('weight', 'ema') and is_matrix and n_changed > 0 and not is_buffer and not is_slice
        and not regexp_matches(name, 'emb|wte|wpe')
    group by run_b, step_b, role, kind
),

shares as (
    select run, role, any_value(last_step) as step, max(share) as share, max(stride) as stride
    from changes
    inner join (select run, step as last_step from intervals where from_end = 1 and coalesce(optimizer_step, step) >= 100) using (run)
    group by run, role
),

kept as (
    select
        run, step,
        any_value(bits) filter (role = 'weight') <= 16 and any_value(bits) filter (role = 'exp_avg') <= 16
        and not bool_or(role not in ('weight', 'ema', 'exp_avg', 'exp_avg_sq')) as is_trained_narrow,
        any_value(bits) filter (role = 'ema') <= 16 as is_averaged_narrow
    from role_totals
    group by run, step
),

gaps_left as (
    select run_b as run, step_b as step, sum(sq) > 0.0025 * sum(sq_b) as lags
    from stored('diffs')
    where kind = 'previous' and role = 'ema_to_weight' and not is_buffer and not is_slice
    group by run_b, step_b
)

select
    'warning' as severity,
    run,
    step,
    '*' as name,
    format(
        'At most {:.2g}% of the elements of the {} change from one save to another. They are kept in 16 bits, where a small update rounds to nothing. {}',
        100 * own.share, if(own.role = 'ema', 'average''s matrices', 'trained matrices'),
        if(own.role = 'ema', 'Keep the average in float32.', 'Keep a float32 master copy, or round stochastically.')
    ) as message,
    own.role as subject
from shares as own
inner join (from shares where role = 'weight') as live using (run, step)
inner join kept using (run, step)
left join gaps_left using (run, step)
anti join (from finding_stuck_tensor where severity = 'warning' union all by name from finding_ema_stuck) using (run)
where own.share < 0.5 and if(own.role = 'ema', is_averaged_narrow and lags and live.share > 0.8 and (own.stride > 0.005 or own.share < 0.1), is_trained_narrow)
qualify row_number() over (partition by run order by own.role desc) = 1
)$sql$,
'finding_updates_stopped': $sql$finding_updates_stopped as materialized (
with signals as (
    select run, step, kind, name, value from curves where is_main and kind in ('gradient_norm', 'loss_scale', 'reward_spread')
    union all
    select run, step, 'rate', null, lr from learning_rates
),

marked as (
    select
        *,
        coalesce(max(value) filter (isfinite(value)) over (partition by run, kind), 0) as peak,
        case kind
            when 'rate' then value <= 5e-5 * peak
            when 'loss_scale' then value <= least(1, peak / 16384) or value between 1e-300 and 1e-3
            else not isfinite(value) or value <= 1e-6 * peak
        end as is_idle
    from signals
    where step > 0
),

balances as (
    select *, sum(if(is_idle, 1, -4)) over (partition by run, kind order by step desc) as balance
    from marked
    semi join (from marked where is_idle) using (run, kind)
),

stretches as (
    select
        run, kind, name, peak, arg_max(step, (balance, step)) as first_step, max(step) as last_step, arg_max(value, step) as last_value,
        (last_step - first_step) / last_step as share
    from balances
    group by run, kind, name, peak
    having max(balance) >= if(kind = 'loss_scale', 1, 2) and (share >= 0.2 or kind = 'loss_scale')
),

solved as (
    select run, true as is_solved
    from trends
    where has_improved and not is_worse and (kind = 'training_loss' and best > 0 and ending < 1e-3 * start or kind = 'reward' and lost < 0.1 and abs(best) > 1.5 * abs(start))
    group by run
)

select
    if(is_solved and kind in ('gradient_norm', 'reward_spread') and isfinite(last_value), 'note', 'warning') as severity,
    run,
    first_step as step,
    '*' as name,
    case kind
        when 'rate' then format('The learning rate fell from {} to {}, ', digits(peak), digits(last_value))
        else format('{} went from {} to {}, ', stretches.name, digits(peak), digits(last_value))
    end || format('and stays so from here to step {}, which is {:.0f}% of the run. ', last_step, 100 * share) || case
        when severity = 'note' then 'The run had got much better by then, so there may be nothing left to learn.'
        when kind = 'rate' then 'Nothing is learnt meanwhile. Check the number of steps that the schedule is given, and how often it is stepped.'
        when kind = 'reward_spread' then 'All rollouts of a prompt score alike, which gives no gradient. Check the sampling temperature and the reward function.'
        when kind = 'loss_scale' or not isfinite(last_value)
            then 'Gradients that are not finite make the trainer skip its updates. Find the operation that gives them, or train in bfloat16.'
        else 'No gradient reaches the weights. Check that the labels are not all masked, and that the loss depends on the model.'
    end as message,
    if(severity = 'note', first_step, last_step) as until,
    stretches.name as subject
from stretches
left join solved using (run)
where kind = 'rate' or run not in (select run from run_breakdowns)
qualify row_number() over (partition by run order by severity = 'note', kind <> 'loss_scale', kind <> 'rate', kind <> 'reward_spread') = 1
)$sql$,
'each_finding': $sql$each_finding as materialized (
(select null::varchar as kind, null::varchar as severity, null::varchar as run, null::bigint as step,
    null::varchar as name, null::varchar as message, null::bigint as until, null::varchar as subject
where false)
union all by name (select 'adapter_untrained' as kind, * from finding_adapter_untrained)
union all by name (select 'cloned_layers' as kind, * from finding_cloned_layers)
union all by name (select 'counter_stalled' as kind, * from finding_counter_stalled)
union all by name (select 'data_repeated' as kind, * from finding_data_repeated)
union all by name (select 'dead_expert' as kind, * from finding_dead_expert)
union all by name (select 'diverged' as kind, * from finding_diverged)
union all by name (select 'duplicate_checkpoint' as kind, * from finding_duplicate_checkpoint)
union all by name (select 'ema_reset' as kind, * from finding_ema_reset)
union all by name (select 'ema_stuck' as kind, * from finding_ema_stuck)
union all by name (select 'empty_checkpoint' as kind, * from finding_empty_checkpoint)
union all by name (select 'eps_dominated' as kind, * from finding_eps_dominated)
union all by name (select 'foreign_checkpoint' as kind, * from finding_foreign_checkpoint)
union all by name (select 'frozen_moved' as kind, * from finding_frozen_moved)
union all by name (select 'frozen_statistics_moved' as kind, * from finding_frozen_statistics_moved)
union all by name (select 'gradient_scale' as kind, * from finding_gradient_scale)
union all by name (select 'misplaced_checkpoint' as kind, * from finding_misplaced_checkpoint)
union all by name (select 'mixed_checkpoint' as kind, * from finding_mixed_checkpoint)
union all by name (select 'moment_underflow' as kind, * from finding_moment_underflow)
union all by name (select 'no_gradient' as kind, * from finding_no_gradient)
union all by name (select 'non_finite' as kind, * from finding_non_finite)
union all by name (select 'optimizer_reset' as kind, * from finding_optimizer_reset)
union all by name (select 'optimizer_state_mismatch' as kind, * from finding_optimizer_state_mismatch)
union all by name (select 'outlier_run' as kind, * from finding_outlier_run)
union all by name (select 'overfitting' as kind, * from finding_overfitting)
union all by name (select 'precision_dropped' as kind, * from finding_precision_dropped)
union all by name (select 'ranks_out_of_sync' as kind, * from finding_ranks_out_of_sync)
union all by name (select 'reward_collapsed' as kind, * from finding_reward_collapsed)
union all by name (select 'schedule_restart' as kind, * from finding_schedule_restart)
union all by name (select 'seed_ignored' as kind, * from finding_seed_ignored)
union all by name (select 'setting_changed' as kind, * from finding_setting_changed)
union all by name (select 'setting_ignored' as kind, * from finding_setting_ignored)
union all by name (select 'stale_gradients' as kind, * from finding_stale_gradients)
union all by name (select 'stuck_tensor' as kind, * from finding_stuck_tensor)
union all by name (select 'tokens_untrained' as kind, * from finding_tokens_untrained)
union all by name (select 'untied_weights' as kind, * from finding_untied_weights)
union all by name (select 'update_spike' as kind, * from finding_update_spike)
union all by name (select 'updates_rounded_away' as kind, * from finding_updates_rounded_away)
union all by name (select 'updates_stopped' as kind, * from finding_updates_stopped)
union all by name (select 'weights_reset' as kind, * from finding_weights_reset)
)$sql$,
'each_symptom': $sql$each_symptom as materialized (
from (values ('adapter_untrained', 'duplicate_checkpoint'), ('adapter_untrained', 'stuck_tensor'), ('counter_stalled', 'optimizer_reset'), ('counter_stalled', 'optimizer_state_mismatch'), ('counter_stalled', 'update_spike'), ('data_repeated', 'overfitting'), ('diverged', 'foreign_checkpoint'), ('diverged', 'misplaced_checkpoint'), ('diverged', 'update_spike'), ('diverged', 'weights_reset'), ('diverged', 'eps_dominated'), ('diverged', 'outlier_run'), ('diverged', 'stuck_tensor'), ('diverged', 'no_gradient'), ('diverged', 'updates_stopped'), ('diverged', 'dead_expert'), ('empty_checkpoint', 'duplicate_checkpoint'), ('empty_checkpoint', 'adapter_untrained'), ('foreign_checkpoint', 'update_spike'), ('foreign_checkpoint', 'weights_reset'), ('foreign_checkpoint', 'optimizer_reset'), ('foreign_checkpoint', 'optimizer_state_mismatch'), ('foreign_checkpoint', 'schedule_restart'), ('foreign_checkpoint', 'ema_reset'), ('gradient_scale', 'eps_dominated'), ('gradient_scale', 'outlier_run'), ('gradient_scale', 'stuck_tensor'), ('misplaced_checkpoint', 'update_spike'), ('misplaced_checkpoint', 'weights_reset'), ('misplaced_checkpoint', 'duplicate_checkpoint'), ('misplaced_checkpoint', 'foreign_checkpoint'), ('misplaced_checkpoint', 'optimizer_reset'), ('misplaced_checkpoint', 'optimizer_state_mismatch'), ('misplaced_checkpoint', 'schedule_restart'), ('misplaced_checkpoint', 'ema_reset'), ('mixed_checkpoint', 'update_spike'), ('mixed_checkpoint', 'misplaced_checkpoint'), ('mixed_checkpoint', 'weights_reset'), ('mixed_checkpoint', 'stuck_tensor'), ('moment_underflow', 'update_spike'), ('moment_underflow', 'optimizer_state_mismatch'), ('moment_underflow', 'optimizer_reset'), ('moment_underflow', 'eps_dominated'), ('moment_underflow', 'gradient_scale'), ('moment_underflow', 'stale_gradients'), ('no_gradient', 'stuck_tensor'), ('no_gradient', 'dead_expert'), ('no_gradient', 'eps_dominated'), ('optimizer_reset', 'update_spike'), ('optimizer_reset', 'optimizer_state_mismatch'), ('optimizer_reset', 'schedule_restart'), ('optimizer_reset', 'setting_changed'), ('optimizer_state_mismatch', 'update_spike'), ('precision_dropped', 'update_spike'), ('precision_dropped', 'duplicate_checkpoint'), ('precision_dropped', 'optimizer_state_mismatch'), ('reward_collapsed', 'updates_stopped'), ('reward_collapsed', 'update_spike'), ('reward_collapsed', 'outlier_run'), ('reward_collapsed', 'weights_reset'), ('reward_collapsed', 'diverged'), ('schedule_restart', 'update_spike'), ('setting_changed', 'update_spike'), ('stale_gradients', 'update_spike'), ('stale_gradients', 'diverged'), ('stale_gradients', 'gradient_scale'), ('stale_gradients', 'outlier_run'), ('updates_rounded_away', 'ema_reset'), ('updates_stopped', 'duplicate_checkpoint'), ('updates_stopped', 'stuck_tensor'), ('updates_stopped', 'optimizer_reset'), ('updates_stopped', 'update_spike'), ('updates_stopped', 'eps_dominated'), ('updates_stopped', 'no_gradient'), ('updates_stopped', 'adapter_untrained'), ('updates_stopped', 'ema_stuck'), ('updates_stopped', 'outlier_run'), ('weights_reset', 'update_spike'), ('weights_reset', 'optimizer_reset'), ('weights_reset', 'optimizer_state_mismatch'), ('weights_reset', 'schedule_restart'), ('weights_reset', 'ema_reset')) as pairs (cause, symptom)
)$sql$,
'findings': $sql$findings as materialized (
with placed as (
    select found.*, coalesce(saves.step, found.step) as place
    from each_finding as found
    asof left join scanned as saves on saves.run = found.run and found.step <= saves.step
),

folded as (
    select cause.kind, cause.run, cause.step, effect.kind as symptom, effect.step as symptom_step
    from placed as cause
    inner join each_symptom on each_symptom.cause = cause.kind
    inner join placed as effect on effect.kind = each_symptom.symptom and effect.run = cause.run
    where effect.place >= cause.place and effect.step <= coalesce(cause.until, cause.place)
),

told as (
    select kind, run, step, string_agg(distinct symptom, ', ' order by symptom) as symptoms from folded group by all
)

select kind, severity, run, step, name, message || coalesce(' This probably also explains: ' || symptoms || '.', '') as message
from each_finding
anti join (select symptom as kind, run, symptom_step as step from folded) using (kind, run, step)
left join told using (kind, run, step)
)$sql$,
'first_differences': $sql$first_differences as not materialized (
select
    run_a,
    run_b,
    step_a as step,
    name,
    row_number() over (partition by run_a, run_b order by l2 desc, name) as rank,
    l2 * l2 / nullif(sum(l2 * l2) over (partition by run_a, run_b), 0) as share,
    l2,
    rel_l2,
    n_changed,
    numel
from diffs
semi join (
    select run_a, run_b, first_divergent_step as step_a from relations where first_divergent_step is not null
) using (run_a, run_b, step_a)
where kind = 'cross_run' and role = 'weight' and not is_slice and n_changed > 0
)$sql$,
'problems': $sql$problems as not materialized (
select path, run, step, name, cause, detail
from stored('problems') as problem
where cause <> 'empty_root' or exists (
    from (select arg_max(path, step) as latest from stored('checkpoints') group by run)
    where starts_with(latest || '/', problem.path || '/')
)
)$sql$,
'gaps': $sql$gaps as materialized (
select
    case
        when cause in ('unfinished_scan', 'empty_root') then cause
        when cause = 'left_out' then 'unreadable_tensor'
        when cause = 'bad_log' then 'unreadable_log'
        when cause = 'bad_config' then 'unreadable_config'
        when cause = 'evaluation_failed' then 'unscored_checkpoint'
        when cause = 'conflict' then 'conflicting_checkpoint'
        else 'unreadable_checkpoint'
    end as kind,
    coalesce(run, path) as run,
    step,
    coalesce(name, '*') as name,
    path || ': ' || split_part(detail, chr(10), 1) as message
from problems
where path is not null and name is distinct from 'lora_delta'
    and cause not in ('being_written', 'changed', 'superseded', 'no_step', 'not_a_model', 'shape_mismatch', 'one_sided')
union all
select 'partial_scan', run, min(step), '*', count(*) || ' of its checkpoints were scanned with --only. A scan without it reads the rest.'
from scanned
where not complete
group by run
)$sql$,
'gradient_steps': $sql$gradient_steps as not materialized (
select run, step, grad_norm, snr
from stored('gradient_steps')
qualify row_number() over (partition by run, step order by recorded desc) = 1
)$sql$,
'gradients': $sql$gradients as not materialized (
select
    run,
    step,
    name,
    n_samples,
    avg_per_sample_norm,
    mean_grad_norm,
    mean_grad_norm / avg_per_sample_norm as snr
from stored('gradients')
qualify row_number() over (partition by run, step, name order by recorded desc) = 1
)$sql$,
'lineage': $sql$lineage as materialized (
with both_ways as (
    select run_a as run, run_b as nearest, l2 / nullif(l2_a, 0) as rel_l2, correlation from lone_pairs
    union all
    select run_b, run_a, l2 / nullif(l2_b, 0), correlation from lone_pairs
),

relatives as (
    select run, nearest, rel_l2 as nearest_rel_l2, correlation as nearest_correlation
    from both_ways
    cross join thresholds
    where correlation > shared_init_correlation and isfinite(rel_l2)
    qualify row_number() over (partition by run order by rel_l2, nearest) = 1
),

from_base as (
    select run, rel_learnt as base_rel_l2
    from own_diffs
    semi join (select run as run_b, max(step) as step_b from scanned group by run) using (run_b, step_b)
    where kind = 'base'
    qualify row_number() over (partition by run_b order by run_a) = 1
)

from parents
left join relatives using (run)
left join from_base using (run)
)$sql$,
'pair_distances': $sql$pair_distances as not materialized (
select run_a, run_b, step_a as step, name, l2, false as is_estimate
from diffs
where kind = 'cross_run' and role = 'weight'
union all
select run_a, run_b, step_a, '*', l2, is_estimate
from model_diffs
where kind = 'cross_run'
)$sql$,
'noise_sources': $sql$noise_sources as not materialized (
with forks as (
    select if(a.precedence < b.precedence, run_b, run_a) as run
    from relations
    inner join originals as a on a.run = run_a
    inner join originals as b on b.run = run_b and b.original = a.original
    where relation <> 'identical'
),

members as (
    select
        cohort, run, step, rerun_of, start_of, run in (from forks) as is_fork,
        row_number() over (partition by rerun_of, step order by precedence) = 1 as leads_reruns,
        row_number() over (partition by start_of, step order by precedence) = 1 as leads_start
    from scanned
    inner join seed_groups using (run)
    inner join (select run, precedence from originals) using (run)
    anti join non_finite_weights using (run, step)
    where coalesce(step < diverged_at, true)
),

sourced as (
    select
        a.cohort, run_a, run_b, a.step,
        case
            when a.rerun_of = b.rerun_of then if(a.is_fork or b.is_fork, null, 'nondeterminism')
            when a.start_of = b.start_of then if(a.leads_reruns and b.leads_reruns, 'data order', null)
            when not is_shared and a.leads_start and b.leads_start then 'initialisation'
        end as source
    from shared_starts
    inner join members as a on a.run = run_a
    inner join members as b on b.run = run_b and b.step = a.step and b.cohort = a.cohort
)

select
    cohort, step, name, source, count(*) as n_pairs, avg(l2) as distance, min(l2) as "min", max(l2) as "max",
    bool_or(is_estimate) as is_estimate
from pair_distances
inner join sourced using (run_a, run_b, step)
where source is not null and isfinite(l2)
group by cohort, step, name, source
)$sql$,
'run_metrics': $sql$run_metrics as not materialized (
select run, step, name, 'l2' as metric, l2 as value, false as is_estimate
from tensors
where role = 'weight'
union all
select run_b, step_b, name, 'drift', coalesce(l2_beyond_cast, l2), false
from diffs
where kind = 'initial' and role = 'weight'
union all
select run, step, name, 'exp_avg_sq_mean', exp_avg_sq_mean, false
from moments
where exp_avg_sq_mean is not null
union all
select run, step, name, 'update_rms', update_rms, false
from moments
where update_rms is not null
union all
select run, step, '*', 'l2', l2, false
from model_norms
union all
select run, step, '*', 'drift', coalesce(l2_beyond_cast, l2), is_estimate
from drift
union all
select run, step, '*', 'exp_avg_sq_mean', exp_avg_sq_mean, false
from moment_totals
union all
select run, step, '*', 'update_rms', update_rms, false
from moment_totals
where update_rms is not null
)$sql$,
'scans': $sql$scans as not materialized (
select root, scanned_at, asked
from stored('roots')
)$sql$,
'lost_seeds': $sql$lost_seeds as materialized (
select cohort, counts_as as run, arg_max(diverged_at, (last_step, -precedence)) as diverged_at
from seed_groups
inner join (select run, last_step from runs) using (run)
inner join (select run, precedence from originals) using (run)
group by cohort, counts_as
having arg_max_null(diverged_at, (last_step, -precedence)) is not null
)$sql$,
'similarity': $sql$similarity as not materialized (
select * exclude (version)
from similarity_statistics('similarity')
)$sql$,
'pair_values': $sql$pair_values as not materialized (
select run_a, run_b, step, name, 'distance' as metric, l2 as value, is_estimate from pair_distances
union all
select run_a, run_b, step, name, if(exists (from metric_kinds as logged where logged.name = 'cka'), 'weights/cka', 'cka'), cka, false
from similarity
where cka is not null
union all
select run_a, run_b, step_a, '*', if(exists (from metric_kinds where name = 'disagreement'), 'seeds/disagreement', 'disagreement'), share, false
from disagreement
where kind = 'cross_run'
)$sql$,
'student_points': $sql$student_points as materialized (
select n, student_point(0.05, n - 1) as point
from (select row_number() over () + 1 as n from runs)
)$sql$,
'seed_spread': $sql$seed_spread as not materialized (
with of_seeds as (
    select seed_samples.* exclude (scope, level, partners, numbers), std / sqrt(n) * point as margin
    from seed_samples
    left join student_points using (n)
    left join drift_windows
        on cohort_a = cohort and cohort_b = cohort and drift_windows.step = seed_samples.step and is_whole = (level = 'model')
    where scope <> 'group' and (metric <> 'drift' or seed_samples.since_step = drift_windows.since_step)
),

of_pairs as (
    select
        a.cohort, a.step, name, metric,
        list_unique(flatten(list([run_a, run_b]) filter (number is not null)))::bigint as n,
        count(number) as n_pairs,
        coalesce(avg(number), 'nan'::double) as mean,
        stddev_samp(number) as std,
        coalesce(min(number), 'nan'::double) as "min",
        coalesce(max(number), 'nan'::double) as "max",
        bool_or(is_estimate) as is_estimate,
        list_concat(list(run_a) filter (a.is_diverged), list(run_b) filter (b.is_diverged), []) as diverged
    from pair_values
    inner join counted as a on a.run = run_a and a.step = pair_values.step
    inner join counted as b on b.run = run_b and b.step = pair_values.step and b.cohort = a.cohort
    cross join lateral (select if(isfinite(value) and not a.is_diverged and not b.is_diverged, value, null) as number)
    group by a.cohort, a.step, name, metric
),

both_kinds as (
    from of_seeds union all by name from of_pairs
),

named as (
    select
        both_kinds.* exclude (diverged),
        list_sort(list_distinct(list_concat(diverged, [seed.run for seed in lost if seed.diverged_at <= step]))) as diverged
    from both_kinds
    left join (select cohort, list(lost_seeds) as lost from lost_seeds group by cohort) using (cohort)
)

select
    cohort, step, name, metric, coalesce(n, 0) as n_runs, mean, std, "min", "max", is_estimate,
    mean - margin as ci_low, mean + margin as ci_high, len(diverged) as n_diverged, diverged, since_step, n_pairs
from named
)$sql$,
'spectra': $sql$spectra as not materialized (
select * exclude (version)
from spectrum_statistics('spectra')
)$sql$,
'superseded': $sql$superseded as not materialized (
select run, step, version, reason, is_partial, superseded_at, path, lr, loss, optimizer_step, digest
from stored('superseded_checkpoints')
)$sql$,
'superseded_checkpoint_scores': $sql$superseded_checkpoint_scores as not materialized (
select run, step, version, name, value, code
from stored('superseded_checkpoint_scores')
where name <> 'logits'
)$sql$,
'superseded_configs': $sql$superseded_configs as not materialized (
select run, version, key, value
from stored('superseded_configs')
union all
select run, version, key, value
from (from stored('superseded_config_files') qualify step = max(step) over (partition by run, version))
anti join stored('superseded_configs') using (run, version, key)
)$sql$,
'superseded_diffs': $sql$superseded_diffs as not materialized (
from diff_statistics('superseded_diffs')
)$sql$,
'superseded_metrics': $sql$superseded_metrics as not materialized (
select run, version, step, epoch, name, value, source
from stored('superseded_metrics')
)$sql$,
'superseded_moments': $sql$superseded_moments as not materialized (
from moment_statistics('superseded_moments')
)$sql$,
'superseded_settings': $sql$superseded_settings as not materialized (
select run, step, version, kind, key, value
from stored('superseded_facts')
)$sql$,
'superseded_similarity': $sql$superseded_similarity as not materialized (
from similarity_statistics('superseded_similarity')
)$sql$,
'superseded_spectra': $sql$superseded_spectra as not materialized (
from spectrum_statistics('superseded_spectra')
)$sql$,
'superseded_tensors': $sql$superseded_tensors as not materialized (
from tensor_statistics('superseded_tensors')
)$sql$
};

create macro with_parts(names) as
'with ' || array_to_string([getvariable('parts')[part] for part in names], ', ') || ' from ' || names[-1];

create view drift with (defer_binding) as
from query(with_parts(['own_diffs', 'drift']));

create view metric_kinds with (defer_binding) as
from query(with_parts(['metric_kinds']));

create view learning_rates with (defer_binding) as
from query(with_parts(['metric_kinds', 'curves', 'learning_rates']));

create view resumes with (defer_binding) as
from query(with_parts(['resumes']));

create view thresholds with (defer_binding) as
from query(with_parts(['thresholds']));

create view configs with (defer_binding) as
from query(with_parts(['config_versions', 'run_configs', 'configs']));

create view runs with (defer_binding) as
from query(with_parts(['config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs']));

create view relations with (defer_binding) as
from query(with_parts(['non_finite_tensors', 'role_totals', 'finite_checkpoints', 'lone_pairs', 'own_diffs', 'drift', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'relations']));

create view agreement with (defer_binding) as
from query(with_parts(['non_finite_tensors', 'role_totals', 'finite_checkpoints', 'lone_pairs', 'own_diffs', 'drift', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'relations', 'shared_starts', 'weight_changes', 'agreement']));

create view change_kinds with (defer_binding) as
from query(with_parts(['change_kinds']));

create view checkpoints with (defer_binding) as
from query(with_parts(['metric_kinds', 'curves', 'checkpoints']));

create view seed_groups with (defer_binding) as
from query(with_parts(['config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'originals', 'role_totals', 'model_norms', 'own_diffs', 'recorded_seeds', 'non_finite_tensors', 'finite_checkpoints', 'lone_pairs', 'drift', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'relations', 'shared_starts', 'rerun_pairs', 'losses', 'non_finite_weights', 'run_breakdowns', 'seed_groups']));

create view diffs with (defer_binding) as
from query(with_parts(['diffs']));

create view moments with (defer_binding) as
from query(with_parts(['moments']));

create view tensors with (defer_binding) as
from query(with_parts(['tensors']));

create view metrics with (defer_binding) as
from query(with_parts(['metrics']));

create view moment_totals with (defer_binding) as
from query(with_parts(['moments', 'moment_totals']));

create view cohort_diffs with (defer_binding) as
from query(with_parts(['config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'originals', 'role_totals', 'model_norms', 'own_diffs', 'recorded_seeds', 'non_finite_tensors', 'finite_checkpoints', 'lone_pairs', 'drift', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'relations', 'shared_starts', 'rerun_pairs', 'losses', 'non_finite_weights', 'run_breakdowns', 'seed_groups', 'cohort_pairs', 'counted', 'drift_spans', 'drift_windows', 'diffs', 'moments', 'tensors', 'tensor_values', 'group_values', 'metrics', 'logged_values', 'moment_totals', 'window_drifts', 'model_values', 'seed_partners', 'seed_samples', 'cohort_contrasts', 'cohort_tests', 'cohort_diffs']));

create view cohort_group_diffs with (defer_binding) as
from query(with_parts(['config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'originals', 'role_totals', 'model_norms', 'own_diffs', 'recorded_seeds', 'non_finite_tensors', 'finite_checkpoints', 'lone_pairs', 'drift', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'relations', 'shared_starts', 'rerun_pairs', 'losses', 'non_finite_weights', 'run_breakdowns', 'seed_groups', 'cohort_pairs', 'counted', 'drift_spans', 'drift_windows', 'diffs', 'moments', 'tensors', 'tensor_values', 'group_values', 'metrics', 'logged_values', 'moment_totals', 'window_drifts', 'model_values', 'seed_partners', 'seed_samples', 'cohort_contrasts', 'cohort_tests', 'cohort_group_diffs']));

create view config_diffs with (defer_binding) as
from query(with_parts(['compared', 'config_versions', 'run_configs', 'configs', 'config_diffs']));

create view coverage with (defer_binding) as
from query(with_parts(['metric_kinds', 'curves', 'non_finite_tensors', 'role_totals', 'finite_checkpoints', 'learning_rates', 'own_diffs', 'peak_rates', 'usable_checkpoints', 'moves', 'resumes', 'path_checkpoints', 'evidence', 'gradient_records', 'intervals', 'config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'lone_settings', 'originals', 'thresholds', 'peers', 'reseeded', 'trends', 'tying', 'each_lack', 'coverage']));

create view direction with (defer_binding) as
from query(with_parts(['direction']));

create view disagreement with (defer_binding) as
from query(with_parts(['disagreement']));

create view model_diffs with (defer_binding) as
from query(with_parts(['own_diffs', 'model_diffs']));

create view divergence with (defer_binding) as
from query(with_parts(['own_diffs', 'model_diffs', 'divergence']));

create view settings with (defer_binding) as
from query(with_parts(['config_versions', 'settings']));

create view findings with (defer_binding) as
from query(with_parts(['finding_adapter_untrained', 'finding_cloned_layers', 'resumes', 'non_finite_tensors', 'role_totals', 'finite_checkpoints', 'usable_checkpoints', 'path_checkpoints', 'thresholds', 'state_changes', 'finding_counter_stalled', 'metric_kinds', 'curves', 'learning_rates', 'loss_jumps', 'config_versions', 'settings', 'setting_changes', 'finding_data_repeated', 'finding_dead_expert', 'own_diffs', 'peak_rates', 'moves', 'breaks', 'drift', 'loss_rises', 'trends', 'finding_weights_reset', 'losses', 'non_finite_weights', 'run_breakdowns', 'finding_diverged', 'intervals', 'finding_duplicate_checkpoint', 'average_shares', 'finding_ema_reset', 'finding_ema_stuck', 'finding_empty_checkpoint', 'checkpoints', 'finding_eps_dominated', 'finding_foreign_checkpoint', 'weight_changes', 'finding_frozen_moved', 'finding_frozen_statistics_moved', 'run_configs', 'configs', 'gradient_records', 'finding_gradient_scale', 'finding_misplaced_checkpoint', 'finding_mixed_checkpoint', 'finding_moment_underflow', 'idle_tensors', 'finding_no_gradient', 'finding_non_finite', 'new_phases', 'optimizer_changes', 'finding_optimizer_reset', 'finding_optimizer_state_mismatch', 'model_norms', 'moments', 'moment_totals', 'outlier_norms', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'lone_settings', 'originals', 'peers', 'finding_outlier_run', 'finding_overfitting', 'finding_precision_dropped', 'finding_ranks_out_of_sync', 'finding_reward_collapsed', 'finding_schedule_restart', 'reseeded', 'sketch_heads', 'finding_seed_ignored', 'finding_setting_changed', 'finding_setting_ignored', 'finding_stale_gradients', 'finding_stuck_tensor', 'finding_tokens_untrained', 'tying', 'finding_untied_weights', 'untrained_tensors', 'finding_update_spike', 'finding_updates_rounded_away', 'finding_updates_stopped', 'each_finding', 'each_symptom', 'findings']));

create view first_differences with (defer_binding) as
from query(with_parts(['diffs', 'non_finite_tensors', 'role_totals', 'finite_checkpoints', 'lone_pairs', 'own_diffs', 'drift', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'relations', 'first_differences']));

create view problems with (defer_binding) as
from query(with_parts(['problems']));

create view gaps with (defer_binding) as
from query(with_parts(['problems', 'gaps']));

create view gradient_steps with (defer_binding) as
from query(with_parts(['gradient_steps']));

create view gradients with (defer_binding) as
from query(with_parts(['gradients']));

create view lineage with (defer_binding) as
from query(with_parts(['lone_pairs', 'own_diffs', 'drift', 'non_finite_tensors', 'role_totals', 'finite_checkpoints', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'lineage']));

create view noise_sources with (defer_binding) as
from query(with_parts(['non_finite_tensors', 'non_finite_weights', 'config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'originals', 'diffs', 'own_diffs', 'model_diffs', 'pair_distances', 'role_totals', 'finite_checkpoints', 'lone_pairs', 'drift', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'relations', 'model_norms', 'recorded_seeds', 'shared_starts', 'rerun_pairs', 'losses', 'run_breakdowns', 'seed_groups', 'noise_sources']));

create view run_metrics with (defer_binding) as
from query(with_parts(['diffs', 'own_diffs', 'drift', 'role_totals', 'model_norms', 'moments', 'moment_totals', 'tensors', 'run_metrics']));

create view scans with (defer_binding) as
from query(with_parts(['scans']));

create view similarity with (defer_binding) as
from query(with_parts(['similarity']));

create view seed_spread with (defer_binding) as
from query(with_parts(['non_finite_tensors', 'non_finite_weights', 'config_versions', 'run_configs', 'configs', 'config_cohorts', 'compared', 'optimizer_cohorts', 'default_cohorts', 'runs', 'originals', 'role_totals', 'model_norms', 'own_diffs', 'recorded_seeds', 'finite_checkpoints', 'lone_pairs', 'drift', 'metric_kinds', 'curves', 'learning_rates', 'peak_rates', 'usable_checkpoints', 'moves', 'sketch_heads', 'likely_parents', 'resumes', 'thresholds', 'parents', 'relations', 'shared_starts', 'rerun_pairs', 'losses', 'run_breakdowns', 'seed_groups', 'counted', 'drift_spans', 'drift_windows', 'lost_seeds', 'disagreement', 'diffs', 'model_diffs', 'pair_distances', 'similarity', 'pair_values', 'moments', 'tensors', 'tensor_values', 'group_values', 'metrics', 'logged_values', 'moment_totals', 'window_drifts', 'model_values', 'seed_partners', 'seed_samples', 'student_points', 'seed_spread']));

create view spectra with (defer_binding) as
from query(with_parts(['spectra']));

create view superseded with (defer_binding) as
from query(with_parts(['superseded']));

create view superseded_checkpoint_scores with (defer_binding) as
from query(with_parts(['superseded_checkpoint_scores']));

create view superseded_configs with (defer_binding) as
from query(with_parts(['superseded_configs']));

create view superseded_diffs with (defer_binding) as
from query(with_parts(['superseded_diffs']));

create view superseded_metrics with (defer_binding) as
from query(with_parts(['superseded_metrics']));

create view superseded_moments with (defer_binding) as
from query(with_parts(['superseded_moments']));

create view superseded_settings with (defer_binding) as
from query(with_parts(['superseded_settings']));

create view superseded_similarity with (defer_binding) as
from query(with_parts(['superseded_similarity']));

create view superseded_spectra with (defer_binding) as
from query(with_parts(['superseded_spectra']));

create view superseded_tensors with (defer_binding) as
from query(with_parts(['superseded_tensors']));
