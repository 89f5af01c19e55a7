-- The views of this ckptdiff store. In this folder, run: duckdb -init views.sql
set variable files = (
    select tables from read_json('ckptdiff.json', columns = {tables: 'map(varchar, varchar[])'})
);
set variable columns = map {
    'checkpoints': 'null::varchar as "run", null::bigint as "step", null::varchar as "home", null::varchar as "root", null::varchar as "path", null::varchar as "stamp", null::varchar as "naming", null::varchar as "layout", null::varchar as "architecture", null::varchar as "digest", null::bigint as "bytes", null::bigint as "optimizer_step", null::bigint as "edition", null::double as "lr", null::double as "loss", null::varchar[] as "measured", null::bigint as "version"',
    'tensors': 'null::varchar as "run", null::bigint as "step", null::varchar as "role", null::varchar as "name", null::varchar as "shape", null::varchar as "dtype", null::boolean as "is_buffer", null::boolean as "is_slice", null::bigint as "numel", null::bigint as "n_zero", null::bigint as "n_nonfinite", null::double as "sum", null::double as "centred_sq", null::double as "l1", null::double as "sq", null::double as "min", null::double as "max", null::ubigint as "digest", null::bigint as "version"',
    'moments': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "named_by", null::boolean as "is_slice", null::bigint as "optimizer_step", null::bigint as "numel", null::bigint as "n_eps", null::bigint as "n_positive", null::double as "lr", null::double as "beta1", null::double as "beta2", null::double as "eps", null::double as "weight_decay", null::double as "m_sq", null::double as "v_sum", null::double as "update_sq", null::double as "weight_sq", null::bigint as "version"',
    'sketches': 'null::varchar as "run", null::bigint as "step", null::varchar as "basis", null::double[] as "sums", null::bigint as "version"',
    'spectra': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "target", null::double as "sq", null::boolean as "is_exact", null::double[] as "singular_values", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'configs': 'null::varchar as "run", null::bigint as "step", null::varchar as "key", null::varchar as "value", null::bigint as "version"',
    'pairs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar[] as "measured", null::bigint as "version"',
    'diffs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar as "role", null::varchar as "name", null::boolean as "is_buffer", null::boolean as "is_slice", null::boolean as "is_matrix", null::bigint as "numel", null::bigint as "n_changed", null::double as "l1", null::double as "sq", null::double as "linf", null::double as "dot", null::double as "sq_a", null::double as "sq_b", null::double as "centred_dot", null::double as "centred_sq_a", null::double as "centred_sq_b", null::bigint as "version"',
    'superseded_checkpoints': 'null::varchar as "run", null::bigint as "step", null::varchar as "home", null::varchar as "root", null::varchar as "path", null::varchar as "stamp", null::varchar as "naming", null::varchar as "layout", null::varchar as "architecture", null::varchar as "digest", null::bigint as "bytes", null::bigint as "optimizer_step", null::bigint as "edition", null::double as "lr", null::double as "loss", null::varchar[] as "measured", null::bigint as "version", null::varchar as "reason", null::varchar as "superseded_at", null::boolean as "is_partial"',
    'superseded_tensors': 'null::varchar as "run", null::bigint as "step", null::varchar as "role", null::varchar as "name", null::varchar as "shape", null::varchar as "dtype", null::boolean as "is_buffer", null::boolean as "is_slice", null::bigint as "numel", null::bigint as "n_zero", null::bigint as "n_nonfinite", null::double as "sum", null::double as "centred_sq", null::double as "l1", null::double as "sq", null::double as "min", null::double as "max", null::ubigint as "digest", null::bigint as "version"',
    'superseded_moments': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "named_by", null::boolean as "is_slice", null::bigint as "optimizer_step", null::bigint as "numel", null::bigint as "n_eps", null::bigint as "n_positive", null::double as "lr", null::double as "beta1", null::double as "beta2", null::double as "eps", null::double as "weight_decay", null::double as "m_sq", null::double as "v_sum", null::double as "update_sq", null::double as "weight_sq", null::bigint as "version"',
    'superseded_sketches': 'null::varchar as "run", null::bigint as "step", null::varchar as "basis", null::double[] as "sums", null::bigint as "version"',
    'superseded_spectra': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "target", null::double as "sq", null::boolean as "is_exact", null::double[] as "singular_values", null::varchar as "since_run", null::bigint as "since_step", null::bigint as "version"',
    'superseded_configs': 'null::varchar as "run", null::bigint as "step", null::varchar as "key", null::varchar as "value", null::bigint as "version"',
    'superseded_pairs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar[] as "measured", null::bigint as "version"',
    'superseded_diffs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b", null::varchar as "role", null::varchar as "name", null::boolean as "is_buffer", null::boolean as "is_slice", null::boolean as "is_matrix", null::bigint as "numel", null::bigint as "n_changed", null::double as "l1", null::double as "sq", null::double as "linf", null::double as "dot", null::double as "sq_a", null::double as "sq_b", null::double as "centred_dot", null::double as "centred_sq_a", null::double as "centred_sq_b", null::bigint as "version"',
    'gradients': 'null::varchar as "run", null::bigint as "step", null::varchar as "name", null::bigint as "n_samples", null::bigint as "recorded", null::double as "avg_per_sample_norm", null::double as "mean_grad_norm"',
    'gradient_steps': 'null::varchar as "run", null::bigint as "step", null::bigint as "recorded", null::double as "grad_norm", null::double as "snr"',
    'architectures': 'null::varchar as "architecture", null::varchar as "name", null::varchar as "shape"',
    'announced': 'null::varchar as "run", null::varchar as "finding"',
    'missing_pairs': 'null::varchar as "kind", null::varchar as "run_a", null::bigint as "step_a", null::varchar as "run_b", null::bigint as "step_b"',
    'copies': 'null::varchar as "run", null::bigint as "step", null::varchar as "path", null::varchar as "stamp", null::varchar as "digest", null::varchar as "selection", null::boolean as "is_abandoned"',
    'problems': 'null::varchar as "path", null::varchar as "run", null::bigint as "step", null::varchar as "name", null::varchar as "cause", null::varchar as "detail", null::varchar as "scope"',
    'labels': 'null::varchar as "run", null::varchar as "key", null::varchar as "value"',
    'frozen': 'null::varchar as "run", null::varchar as "selector", null::varchar as "name", null::varchar as "tensor"'
};

-- A table of totals as the store keeps it. A table or a column that its files lack is empty or NULL.
-- Without can_have_nan, pruning drops rows that hold NaN.
create macro stored(table_name) as table
from query(
    'select ' || getvariable('columns')[table_name] || ' where false' || if(
        getvariable('files')[table_name] is null,
        '',
        ' union all by name from read_parquet(getvariable(''files'')[''' || table_name || '''],'
        || ' can_have_nan = true, union_by_name = true, hive_partitioning = false)'
    )
);

create view checkpoints as
-- One row per run and step: every checkpoint that was ever scanned, also after its files are gone.
--   run, step: which checkpoint
--   path: where it was last seen
--   layout: how its trainer laid it out
--   bytes: the size of its files
--   lr: the largest learning rate among its parameter groups
--   loss: the loss that the trainer kept with it
--   optimizer_step: the optimizer's own count of steps
--   digest: of its weights; equal digests mean equal bits. NULL unless complete
--   complete: false if it was only scanned with --only
--   architecture: a digest of its weights' names and shapes
select
    run,
    step,
    path,
    layout,
    bytes,
    lr,
    loss,
    optimizer_step,
    digest,
    list_contains(measured, '*') as complete,
    architecture
from stored('checkpoints')
where not starts_with(run, 'base:');

-- NULL with a zero vector. NaN sorts above every number, so it must not reach the clamp.
create macro cosine_of(dot, sq_a, sq_b) as
case
    when not (isfinite(dot) and isfinite(sq_a) and isfinite(sq_b)) then 'nan'::double
    when dot > 0 and dot = sq_a and dot = sq_b then 1
    when sq_a > 0 and sq_b > 0 then greatest(-1, least(1, dot / (sqrt(sq_a) * sqrt(sq_b))))
end;

-- Equal digests settle it, since sums that were added in another order differ in their last bits.
create macro sketch_distance(a, b) as
case
    when a.basis <> b.basis then null
    when a.digest = b.digest and isfinite(list_distance(a.sums, b.sums)) then 0
    when isfinite(list_distance(a.sums, b.sums)) then list_distance(a.sums, b.sums)
    else 'nan'::double
end;

create view sketches as
-- One row per run and step, a base included: the linear sketch of the whole model.
select run, step, basis, digest, sums::double[] as sums
from stored('sketches')
inner join stored('checkpoints') using (run, step);

create view agreement as
-- One row per pair of runs with a common start, and later step that both saved: did they learn the same thing?
-- The start is their --base, or else the first checkpoint at which they are equal.
--   run_a, run_b, step: run_a sorts before run_b
--   cosine: between the two runs' changes since the start; the standard error of an estimate is about 0.016
--   since: the base's name, or the step of the start
--   is_estimate: false only where the base lacks some of the runs' tensors, so that sketches cannot be compared
with based as (
    select run_b as run, max(run_a) as base
    from (select kind, run_a, run_b from stored('pairs') union select kind, run_a, run_b from stored('missing_pairs'))
    where kind = 'base'
    group by run_b
),

starts as (
    select a.run as run_a, b.run as run_b, base as start_run, 0 as start_step, -1 as after_step, base as since
    from based as a
    inner join based as b using (base)
    where a.run < b.run
    union all
    select a.run, b.run, a.run, min(step), min(step), 'step ' || min(step)
    from checkpoints as a
    inner join checkpoints as b using (step, digest)
    where a.run < b.run
    group by a.run, b.run
),

chosen as (
    from starts
    qualify row_number() over (partition by run_a, run_b order by after_step) = 1
),

estimated as (
    select
        run_a, run_b, a.step, since, true as is_estimate,
        pow(sketch_distance(a, origin), 2) as sq_a,
        pow(sketch_distance(b, origin), 2) as sq_b,
        pow(sketch_distance(a, b), 2) as sq
    from chosen
    inner join sketches as origin on origin.run = start_run and origin.step = start_step
    inner join sketches as a on a.run = run_a and a.step > after_step and a.basis = origin.basis
    inner join sketches as b on b.run = run_b and b.step = a.step and b.basis = origin.basis
),

weights as (
    from stored('diffs') where role = 'weight' and not is_buffer and not is_slice
),

measured as (
    select chosen.run_a, chosen.run_b, ab.step_a as step, since, false, sum(a.sq), sum(b.sq), sum(ab.sq)
    from chosen
    inner join weights as ab on ab.kind = 'cross_run' and ab.run_a = chosen.run_a and ab.run_b = chosen.run_b
    inner join weights as a on a.kind = 'base' and (a.run_a, a.run_b, a.step_b, a.name) = (start_run, ab.run_a, ab.step_a, ab.name)
    inner join weights as b on b.kind = 'base' and (b.run_a, b.run_b, b.step_b, b.name) = (start_run, ab.run_b, ab.step_b, ab.name)
    group by all
)

select run_a, run_b, step, cosine_of((sq_a + sq_b - sq) / 2, sq_a, sq_b) as cosine, since, is_estimate
from (from estimated union all from measured)
qualify row_number() over (partition by run_a, run_b, step order by is_estimate desc) = 1;

create view configs as
-- One row per run and key: the flattened config of the run's latest checkpoint, without secrets.
--   run, key: whose setting, and its dotted name
--   value: as text
select run, key, value
from stored('configs')
where not starts_with(run, 'base:');

-- Whether a config entry says only which run this is: a seed, a path, a name or an id.
create macro is_incidental(run, key, value) as
regexp_matches(
    lower(key),
    'seed|resum|wandb|(^|[._])(paths?|dirs?|dirpath|folder|id|uuid|timestamp|date|host|hostname|port|url|pid|gpu|device)$'
    || '|(^|[._])(local|global|node|process)_(rank|index)$|^(name|rank|tags?|notes?|comment|out|output|init_from)$'
    || '|(run|exp|experiment|job|trial|logger|log|save)[._]?(name|file)$|(out|log|save|work)dir$'
)
or regexp_matches(value, '^(\.{0,2}/|~/|\w+://|[A-Z]:\\)')
or (value = regexp_extract(run, '[^/]*$') and try_cast(value as double) is null and key ilike '%name%');

create view default_cohorts as
-- One row per run. Runs with one architecture and one config, but for what is incidental, are a cohort,
-- named by the settings that tell it from the others.
with models as (
    select run, arg_max(architecture, step) as architecture
    from checkpoints
    group by run
),

settings as (
    select run, key, value
    from configs
    where key not in (select key from configs where is_incidental(run, key, value))
),

telling as (
    select key, count(*) < (select count(*) from models) as is_partial
    from settings
    group by key
    having count(distinct value) > 1 or is_partial
),

described as (
    select
        models.run,
        models.architecture,
        list(key || '=' || value order by is_partial, length(key), key) filter (key is not null) as parts
    from models
    left join (select run, key, value, is_partial from settings inner join telling using (key)) using (run)
    group by all
),

named as (
    select run, architecture, parts, coalesce(array_to_string(parts[1:3], ' '), 'all') as name
    from described
)

select
    run,
    case
        when count(distinct (architecture, parts)) over (partition by name) = 1 then name
        else name || ' #' || dense_rank() over (partition by name order by architecture, parts)
    end as cohort
from named;

create view runs as
-- One row per run.
--   run: the folder that holds its checkpoints, relative to the root that was scanned
--   cohort: runs that differ only in seed; from --cohort or --labels, or else from the configs
--   seed: from the labels, the config, or the run's name
--   n_checkpoints, first_step, last_step: what has been scanned of it
with spans as (
    select run, count(*) as n_checkpoints, min(step) as first_step, max(step) as last_step
    from checkpoints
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
        regexp_matches(lower(key), '(^|\.)((random|manual|rng|global|torch)_)?seed(_everything)?$')
        and try_cast(value as bigint) is not null
    group by run
)

select
    run,
    coalesce(labelled.cohort, default_cohorts.cohort) as cohort,
    try_cast(coalesce(labelled.seed, configured.seed, regexp_extract(lower(run), 'seed[-_=]?(\d+)', 1)) as bigint) as seed,
    n_checkpoints,
    first_step,
    last_step
from spans
inner join default_cohorts using (run)
left join labelled using (run)
left join configured using (run);

create view counted as
-- One row per run and step that counts as a seed of its cohort. Runs that are equal at any step after 0
-- (reruns, forks) count once, through the one that starts first and has most checkpoints.
with recursive contents as (
    select run, step, digest
    from checkpoints
    where complete
    union all
    -- After --only, what was measured is all the evidence there is.
    select run, step, bit_xor(hash(name, digest))::varchar
    from stored('tensors')
    semi join (from checkpoints where not complete) using (run, step)
    where role = 'weight' and not is_slice
    group by run, step
),

copies as (
    select run, min(run) over (partition by cohort, step, digest) as twin
    from contents
    inner join runs using (run)
    where step > 0
),

lineages (run, lineage) as (
    select run, run from runs
    union
    select other, lineage
    from lineages
    inner join (select run, twin as other from copies union select twin, run from copies) using (run)
)

select cohort, run, step
from checkpoints
inner join runs using (run)
inner join (select run, min(lineage) as lineage from lineages group by run) using (run)
qualify row_number() over (partition by lineage, step order by first_step, n_checkpoints desc, run) = 1;

-- A name with its layer's number as a star.
create macro family_of(name) as regexp_replace(name, '(^|\.)\d+\.', '\1*.');

-- The first segment of a name that is a number.
create macro layer_of(name) as
case when name not like '#%' then try_cast(regexp_extract(name, '(?:^|\.)(\d+)\.', 1) as bigint) end;

-- The columns of `diffs`, from its table or from that of its superseded rows.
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
    version
from stored(table_name);

create view diffs as
-- One row per kind, pair of checkpoints, role and name: b minus a, exactly.
--   kind: cross_run (two runs at one step), previous or initial (one run; a is earlier), or base (a is --base)
--   run_a, step_a, run_b, step_b: the two checkpoints
--   role, name, layer, family, is_buffer, is_slice, numel: as in `tensors`
--   l1, l2, linf: norms of the difference
--   rel_l2: l2 over the norm of a
--   cosine: between a and b; NULL if either is zero
--   n_changed: how many elements differ
--   l2_a, l2_b: each side's own norm
select * exclude (version)
from diff_statistics('diffs');

create view model_diffs as
-- One row per kind and pair of complete checkpoints: the whole model as one vector, over the weights
-- that both have. Where a file was gone before the pair could be measured, the sketches stand in.
--   kind, run_a, step_a, run_b, step_b: as in `diffs`
--   l2, rel_l2, cosine: as in `diffs`
--   l1: NULL for an estimate
--   is_estimate: whether the row comes from sketches, with a standard error of 1.1%
with measured as (
    select
        kind, run_a, step_a, run_b, step_b,
        sum(l1) as l1, sum(sq) as sq, sum(dot) as dot, sum(sq_a) as sq_a, sum(sq_b) as sq_b
    from stored('diffs')
    where role = 'weight' and not is_buffer and not is_slice
    group by all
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
    anti join (from stored('pairs') where list_contains(measured, '*')) using (kind, run_a, step_a, run_b, step_b)
    where a.basis = b.basis
),

both_kinds as (
    select kind, run_a, step_a, run_b, step_b, l1, sq, dot, sq_a, sq_b, false as is_estimate
    from measured
    semi join (from stored('pairs') where list_contains(measured, '*')) using (kind, run_a, step_a, run_b, step_b)
    union all
    select kind, run_a, step_a, run_b, step_b, null, sq, dot, sq_a, sq_b, true
    from estimated
)

select
    kind,
    run_a,
    step_a,
    run_b,
    step_b,
    sqrt(sq) as l2,
    sqrt(sq) / nullif(sqrt(sq_a), 0) as rel_l2,
    cosine_of(dot, sq_a, sq_b) as cosine,
    l1,
    is_estimate
from both_kinds;

create view divergence as
-- One row per pair of runs and step that both saved: how far apart they are, the whole model as one vector.
--   run_a, run_b, step: run_a sorts before run_b
--   l2, rel_l2, cosine, l1, is_estimate: as in `model_diffs`
--   loss_a, loss_b: each run's loss at that step
select run_a, run_b, step_a as step, l2, rel_l2, cosine, l1, is_estimate, a.loss as loss_a, b.loss as loss_b
from model_diffs
inner join checkpoints as a on a.run = run_a and a.step = step_a
inner join checkpoints as b on b.run = run_b and b.step = step_b
where kind = 'cross_run';

create view drift as
-- One row per run and step after its first: how far the whole model has moved since the first checkpoint.
--   run, step: which checkpoint
--   since_step: the step of the first checkpoint
--   l2, rel_l2, cosine, is_estimate: as in `model_diffs`
select run_b as run, step_b as step, step_a as since_step, l2, rel_l2, cosine, is_estimate
from model_diffs
where kind = 'initial';

create view model_norms as
-- One row per complete checkpoint: the norm of the whole model.
select run, step, l2
from (
    select run, step, sqrt(sum(sq)) as l2
    from stored('tensors')
    where role = 'weight' and not is_buffer and not is_slice
    group by run, step
)
semi join (from checkpoints where complete) using (run, step);

-- The columns of `moments`, from its table or from that of its superseded rows.
create macro moment_statistics(table_name) as table
with corrected as (
    select
        run, step, version, name, is_slice, numel, named_by, optimizer_step, lr,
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
    version
from corrected;

create view moments as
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
select * exclude (version)
from moment_statistics('moments');

create view moment_totals as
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
having (run, step) in (select (run, step) from checkpoints where complete);

-- The columns of `tensors`, from its table or from that of its superseded rows.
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

create view tensors as
-- One row per run, step, role and name: each tensor by itself. NaN in it makes its statistics NaN.
--   run, step: which checkpoint
--   role: weight, ema, master, exp_avg, exp_avg_sq, momentum_buffer, grad, lora_delta, or the optimizer's own key
--   name: without wrapper segments; `#0.12` for optimizer state whose parameter is not known
--   layer, family: the block's number in the name, and the name with that number as a star
--   is_buffer, is_slice: either leaves it out of sums over the whole model
--   shape, dtype, numel: as stored; 8-bit optimizer state is dequantised to float32
--   l1, l2: its norms
--   mean, std, min, max: over its elements; std divides by numel
--   n_zero, n_nonfinite: how many elements are zero, and how many NaN or infinite
--   digest: of its dtype, shape and bits
select * exclude (version)
from tensor_statistics('tensors');

create view run_metrics as
-- One row per run, step, name and metric: the numbers that are compared across seeds.
--   run, step: which checkpoint
--   name: a tensor's, or a star for the whole model
--   metric: l2, drift (from the run's first checkpoint), exp_avg_sq_mean or update_rms
--   value, is_estimate: the number, and whether it comes from sketches
select run, step, name, 'l2' as metric, l2 as value, false as is_estimate
from tensors
where role = 'weight'
union all
select run_b, step_b, name, 'drift', l2, false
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
select run, step, '*', 'drift', l2, is_estimate
from drift
union all
select run, step, '*', 'exp_avg_sq_mean', exp_avg_sq_mean, false
from moment_totals
union all
select run, step, '*', 'update_rms', update_rms, false
from moment_totals
where update_rms is not null;

create view seed_spread as
-- One row per cohort, step, name and metric: the spread across seeds. Reruns and forks count once.
--   cohort, step: which runs, and when
--   name: a tensor's, or a star for the whole model
--   metric: those of `run_metrics`, and distance, which is between each two seeds
--   n_runs: how many runs count
--   mean, std, min, max: over the runs, or for distance over their pairs; std divides by n - 1
--   is_estimate: whether any of the values comes from sketches
with distances as (
    select run_a, run_b, step_a as step, name, l2, false as is_estimate
    from diffs
    where kind = 'cross_run' and role = 'weight'
    union all
    select run_a, run_b, step, '*', l2, is_estimate
    from divergence
),

samples as (
    select cohort, step, name, metric, value, is_estimate, [run] as sides
    from run_metrics
    inner join counted using (run, step)
    union all
    select a.cohort, a.step, name, 'distance', l2, is_estimate, [run_a, run_b]
    from distances
    inner join counted as a on a.run = run_a and a.step = distances.step
    inner join counted as b on b.run = run_b and b.step = distances.step and b.cohort = a.cohort
)

select
    cohort,
    step,
    name,
    metric,
    case
        when metric = 'distance' then list_unique(flatten(list(sides) filter (metric = 'distance')))::bigint
        else count(*)
    end as n_runs,
    avg(value) as mean,
    -- stddev_samp raises on NaN, and min passes over it.
    case when isfinite(mean) then stddev_samp(value) filter (isfinite(value)) else 'nan'::double end as std,
    case when isnan(max(value)) then 'nan'::double else min(value) end as "min",
    max(value) as "max",
    bool_or(is_estimate) as is_estimate
from samples
group by cohort, step, name, metric;

create view thresholds as
-- One row: the thresholds of the rules. Change one with `--set NAME=VALUE`, or in the DuckDB shell
-- with `set variable NAME = VALUE`.
--   shared_init_correlation: runs whose matrices correlate more than this share their start
--   spike_factor: an update spike is this many times the distance that earlier intervals predict
--   eps_share: a tensor is dominated by epsilon when more than this share of its elements are
--   outlier_min_runs: the fewest runs in a cohort among which an outlier is sought
--   outlier_deviations: an outlier is this many robust deviations from the other runs' median
--   outlier_weight_ratio, outlier_moment_ratio: and also off by this factor
--   min_seeds: the fewest runs on each side for a verdict between two cohorts
--   min_effect: the least difference between cohorts, in seed spreads, that counts as larger than noise
select
    coalesce(getvariable('shared_init_correlation'), 0.3)::double as shared_init_correlation,
    coalesce(getvariable('spike_factor'), 2)::double as spike_factor,
    coalesce(getvariable('eps_share'), 0.5)::double as eps_share,
    coalesce(getvariable('outlier_min_runs'), 5)::double as outlier_min_runs,
    coalesce(getvariable('outlier_deviations'), 5)::double as outlier_deviations,
    coalesce(getvariable('outlier_weight_ratio'), 1.25)::double as outlier_weight_ratio,
    coalesce(getvariable('outlier_moment_ratio'), 3)::double as outlier_moment_ratio,
    coalesce(getvariable('min_seeds'), 3)::double as min_seeds,
    coalesce(getvariable('min_effect'), 2)::double as min_effect;

create view cohort_diffs as
-- One row per two cohorts, step, name and metric: is the difference between them larger than seed noise?
-- It is if the effect reaches min_effect and a two-sided t-test passes at 1%. That is for each row by
-- itself, so about one row in a hundred passes by chance.
--   cohort_a, cohort_b, step, name, metric: what is compared; cohort_a sorts first
--   n_a, n_b, mean_a, mean_b: each cohort's number of seeds, and their mean
--   spread: the pooled standard deviation across seeds
--   effect: mean_b - mean_a, in units of the spread
--   verdict: larger than seed noise, within seed noise, too few seeds, or not finite
--   is_estimate: whether any of the values comes from sketches
with sides as (
    select
        a.cohort as cohort_a, b.cohort as cohort_b, step, name, metric,
        a.n_runs as n_a, b.n_runs as n_b, a.mean as mean_a, b.mean as mean_b,
        a.is_estimate or b.is_estimate as is_estimate,
        nullif(n_a + n_b - 2, 0) as freedom,
        sqrt(((n_a - 1) * pow(coalesce(a.std, 0), 2) + (n_b - 1) * pow(coalesce(b.std, 0), 2)) / freedom) as spread,
        case when abs(mean_b - mean_a) <= 1e-6 * abs(mean_a) then 0 else (mean_b - mean_a) / spread end as effect,
        -- Student's 99.5% point, by its expansion in 1 / freedom: within 2% from four degrees on.
        2.5758 + 4.9165 / freedom + 8.8348 / pow(freedom, 2) + 12.144 / pow(freedom, 3) as critical
    from seed_spread as a
    inner join seed_spread as b using (step, name, metric)
    where a.cohort < b.cohort and metric <> 'distance'
)

select
    cohort_a, cohort_b, step, name, metric, n_a, n_b, mean_a, mean_b, spread, effect,
    case
        when least(n_a, n_b) < min_seeds then 'too few seeds'
        when not (isfinite(mean_a) and isfinite(mean_b)) then 'not finite'
        when abs(effect) >= greatest(min_effect, critical * sqrt(1 / n_a + 1 / n_b)) then 'larger than seed noise'
        else 'within seed noise'
    end as verdict,
    is_estimate
from sides
cross join thresholds;

create view config_diffs as
-- One row per pair of runs and config key whose values differ.
--   run_a, run_b, key: run_a sorts before run_b
--   value_a, value_b: NULL where the run's config lacks the key
--   is_incidental: whether the key is a seed, a path, a name or an id, which do not split a cohort
with filled as (
    select run, key, value
    from (select distinct run from configs)
    cross join (select distinct key from configs)
    left join configs using (run, key)
),

varying as (
    from filled
    where key in (select key from filled group by key having count(distinct [value]) > 1)
)

select
    a.run as run_a,
    b.run as run_b,
    key,
    a.value as value_a,
    b.value as value_b,
    is_incidental(a.run, key, coalesce(a.value, '')) or is_incidental(b.run, key, coalesce(b.value, '')) as is_incidental
from varying as a
inner join varying as b using (key)
where a.run < b.run and a.value is distinct from b.value;

create view direction as
-- One row per run and step after its first: where the whole model is heading, estimated from sketches.
-- A checkpoint that is not finite has NaN here, and the path goes around it.
--   run, step: which checkpoint
--   cosine_to_previous: between this interval's update and the one before; its standard error is about 0.016
--   straightness: the distance from the first checkpoint, over the length of the path; 1 is a straight line
--   is_estimate: always true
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
    -- The law of cosines, on the triangle of three checkpoints.
    cosine_of((across * across - leg * leg - pow(lag(leg) over path, 2)) / 2, leg * leg, pow(lag(leg) over path, 2))
        as cosine_to_previous,
    net / nullif(sum(leg) over path, 0) as straightness,
    true as is_estimate
from legs
window path as (partition by run, basis order by step)
union all
select run, step, 'nan'::double, 'nan'::double, true
from points
where not is_finite and not starts_with(run, 'base:');

-- Whether a selector names a row: a substring or a glob, and the same slice or none.
create macro selects(selector, name) as
regexp_extract(name, '\[[-\d:,.]*\]$') = replace(regexp_extract(selector, '\[.*'), ' ', '')
and (
    contains(split_part(name, '[', 1), trim(split_part(selector, '[', 1)))
    and not regexp_matches(selector, '[*?]')
    or split_part(name, '[', 1) glob trim(split_part(selector, '[', 1))
    or split_part(name, '[', 1) glob '*.' || trim(split_part(selector, '[', 1))
);

-- One row per pair of runs and step: how far apart they are in the weights that a selector names.
-- A buffer counts only if the selector is its full name.
--   run_a, run_b, step: as in `divergence`
--   n_tensors: how many tensors the selector names
--   l2, l1, cosine: of those tensors as one vector
--   l2_sum, cosine_sum: the per-tensor values, summed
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

-- One row: the distance between any two checkpoints that were ever scanned, from their sketches alone.
--   l2: the estimate; NULL where the two have different sets of tensors, or one is not in the store
--   std_error: its standard error, which is 1.1% of it
--   is_estimate: always true
--   note: why there is no estimate, if there is none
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

-- A number for a sentence.
create macro digits(x) as coalesce(format('{:.3g}', x::double), 'unknown');

create view spoilt_tensors as
-- One row per tensor that holds NaN or infinity. An infinity in a mask is meant to be there.
select run, step, role, name, numel, n_nonfinite
from stored('tensors')
where
    n_nonfinite > 0 and not is_slice and not starts_with(run, 'base:')
    and (not is_buffer or isnan(l1) or contains(name, 'running_'));

create view finite_checkpoints as
-- One row per checkpoint before its run's first that is not finite, with the first step that had its weights.
select
    run, step, digest, lr, optimizer_step, layout,
    case when digest is null then step else min(step) over (partition by run, digest) end as first_seen
from checkpoints
left join (select run, min(step) as spoilt_from from spoilt_tensors group by run) using (run)
where spoilt_from is null or step < spoilt_from;

create view finding_duplicate_checkpoint as
-- Weights that are, bit for bit, those of an earlier step. Several copies of one step are one finding.
-- It is only a note where the optimizer went on counting at a learning rate of 0.
with repeated as (
    select run, first_seen, min(step) as step, count(*) as n_copies, max(optimizer_step) as later_counter
    from finite_checkpoints
    where step > first_seen
    group by run, first_seen
)

select
    'duplicate_checkpoint' as kind,
    case when original.lr = 0 and later_counter > original.optimizer_step then 'note' else 'warning' end as severity,
    repeated.run,
    repeated.step,
    '*' as name,
    format(
        'The weights are bit-identical to those of step {}, in {} later checkpoint(s); the optimizer''s counter '
        || 'went from {} to {}, at learning rate {}. Check that training advanced, and that the save takes the live model.',
        original.step, n_copies, coalesce(original.optimizer_step::varchar, '?'), coalesce(later_counter::varchar, '?'), digits(original.lr)
    ) as message
from repeated
inner join finite_checkpoints as original on original.run = repeated.run and original.step = repeated.first_seen;

create view sound_checkpoints as
-- One row per checkpoint that the rules may judge: finite, and not an earlier one again.
select run, step, digest, lr, optimizer_step, layout
from finite_checkpoints
where step = first_seen;

create view finding_eps_dominated as
-- The first checkpoint of a run at which Adam's epsilon sets the step in most parameters: in each, more than
-- eps_share of the elements with v > 0 have sqrt(v) < eps. In only some of them it is a note, since
-- rarely used embedding rows and attention's key bias get next to no gradient in healthy runs.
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
)

select
    'eps_dominated' as kind,
    case when 2 * n_dominated > n_tensors then 'warning' else 'note' end as severity,
    run,
    step,
    worst[1] as name,
    format(
        'In {} of {} parameters sqrt(v) is mostly below eps = {}; in {}, for {:.0f}% of the elements. '
        || 'Epsilon then shrinks the updates: lower it, or look for a loss that is scaled down.',
        n_dominated, n_tensors, digits(worst[3]), worst[1], 100 * worst[2]
    ) as message
from by_step
semi join sound_checkpoints using (run, step)
where is_unusual or 2 * n_dominated > n_tensors
qualify row_number() over (partition by run order by severity = 'note', step) = 1;

create view finding_frozen_moved as
-- The first step at which any element inside a --frozen selector differs from the first checkpoint or the base.
with declared as (
    select run, step, name, tensor, selector, digest
    from stored('tensors')
    inner join stored('frozen') using (run, name)
    semi join sound_checkpoints using (run, step)
    where role = 'weight'
),

measured as (
    select run_b as run, step_b as step, name, kind, n_changed, numel, linf
    from diffs
    semi join (select run as run_b, name from stored('frozen')) using (run_b, name)
    where kind in ('initial', 'base') and role = 'weight' and n_changed > 0
),

moved as (
    select run, step, tensor, selector, kind, n_changed, numel, linf
    from declared
    left join measured using (run, step, name)
    qualify n_changed > 0 or digest <> first_value(digest) over (partition by run, name order by step)
)

select
    'frozen_moved' as kind,
    'error' as severity,
    run,
    step,
    tensor as name,
    format('It is declared frozen by {}, but ', selector) || coalesce(
        format('{} of {} elements changed, by up to {}', n_changed, numel, digits(linf))
        || if(kind = 'base', ', since the base', ''),
        'its digest changed'
    ) || '. Check requires_grad, and weight decay, which also moves a weight whose gradient is masked.' as message
from moved
qualify row_number() over (partition by run, tensor order by step, kind, selector) = 1;

create view finding_non_finite as
-- A run's first checkpoint with NaN or infinity, named by a weight if any is affected.
with earliest as (
    from spoilt_tensors
    qualify step = min(step) over (partition by run)
),

worst as (
    select run, step, count(*) as n_tensors, arg_min(earliest, (role <> 'weight', -n_nonfinite / numel, name)) as t
    from earliest
    group by run, step
)

select
    'non_finite' as kind,
    'error' as severity,
    run,
    step,
    t.name as name,
    format(
        '{} of {} elements of {} ({}) are NaN or infinite, and {} tensors in all hold some. '
        || 'Look at the loss and the gradient norm before this step, and resume from an earlier checkpoint.',
        t.n_nonfinite, t.numel, t.name, t.role, n_tensors
    ) as message
from worst;

create view finding_optimizer_reset as
-- The optimizer's counter was over 0, and is now no more than the steps since the last save explain.
-- A trainer may count micro-batches or epochs as steps, so the counter's usual pace is taken from the run.
-- A run's first checkpoint is judged too, for a resume into a new folder, where the pace is known to be 1.
with intervals as (
    select
        run, step, layout, optimizer_step as counter,
        lag(optimizer_step) over by_step as earlier_counter,
        lag(step, 1, 0) over by_step as earlier_step,
        (counter - coalesce(earlier_counter, 0)) / nullif(step - earlier_step, 0) as pace
    from sound_checkpoints
    where optimizer_step is not null
    window by_step as (partition by run order by step)
),

paced as (
    select
        run, step, layout, counter, earlier_counter, earlier_step,
        max(pace) over (partition by run) as fastest,
        case when fastest between 0.9 and 1 then 1 else fastest end as usual_pace
    from intervals
)

select
    'optimizer_reset' as kind,
    'warning' as severity,
    run,
    step,
    '*' as name,
    case
        when earlier_counter is null then format('The optimizer''s counter is only {} at step {}', counter, step)
        else format('The optimizer''s counter was {} at step {}, and is {} now', earlier_counter, earlier_step, counter)
    end || ', so its state was lost. Check that the resume loads the optimizer''s state dict.' as message
from paced
where
    earlier_counter > 0 and counter <= usual_pace * (step - earlier_step)
    or earlier_counter is null and counter < 0.9 * step - 20 and (usual_pace = 1 or layout = 'hf_trainer');

create view finding_outlier_run as
-- Among enough seeds of a cohort, at over half of the steps, a norm of the whole model is many robust
-- deviations from the others' median, and also off by a fixed factor: seeds can agree very closely.
with norms as (
    select run, step, 'weight norm' as metric, l2 as value from model_norms
    union all
    select run, step, 'first moment''s norm', exp_avg_l2 from moment_totals
    union all
    select run, step, 'second moment''s root mean', sqrt(abs(exp_avg_sq_mean)) from moment_totals
),

seeds as (
    select cohort, run, step, metric, value
    from norms
    inner join counted using (run, step)
    semi join sound_checkpoints using (run, step)
    where value > 0
),

judged as (
    select
        run, step, metric, value, others.n + 1 as n_runs, others.centre as centre,
        abs(value - centre) > outlier_deviations * 1.4826 * others.deviation
        and greatest(value / centre, centre / value)
        > if(metric = 'weight norm', outlier_weight_ratio, outlier_moment_ratio) as is_far
    from (
        select run, step, metric, value, {
            'n': count(*) over peers, 'centre': median(value) over peers, 'deviation': mad(value) over peers
        } as others
        from seeds
        window peers as (
            partition by cohort, step, metric order by run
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
    'outlier_run' as kind,
    'warning' as severity,
    run,
    first_step as step,
    '*' as name,
    format(
        'Its {} is far from the other {} seeds'' at {} of {} steps: {} against their median of {} at step {}. '
        || 'Compare its settings, code and data with theirs.',
        metric, latest.n_runs - 1, n_far, n_steps, digits(latest.value), digits(latest.centre), latest.step
    ) as message
from far
qualify row_number() over (partition by run order by n_far desc, metric desc) = 1;

create view finding_stuck_tensor as
-- A weight whose learning rate is over 0 and whose own counter advances, yet no element ever changes.
-- It is only a note where its gradient is exactly zero. A float32 master copy that moves clears it.
with unchanged as (
    select run, name, any_value(dtype) filter (role = 'weight') as dtype, min(step) as first_step, max(step) as step
    from stored('tensors')
    semi join sound_checkpoints using (run, step)
    where role in ('weight', 'master') and not is_slice and numel > 0
    group by run, name
    having
        min(digest) filter (role = 'weight') = max(digest) filter (role = 'weight')
        and min(digest) filter (role = 'master') is not distinct from max(digest) filter (role = 'master')
        and min(step) < max(step)
),

trained as (
    select
        run, name, dtype, first_step, unchanged.step,
        max(lr) as top_lr,
        max(m_sq) = 0 and max(v_sum) = 0 as has_no_gradient,
        -- Before its first step an optimizer has no state, which stands for a counter of 0.
        max(optimizer_step) - case
            when min(states.step) > first_step and min(lr) > 0 then 0
            else min(optimizer_step) filter (lr > 0)
        end as n_steps
    from stored('moments') as states
    inner join unchanged using (run, name)
    where states.step <= unchanged.step
    group by run, name, dtype, first_step, unchanged.step
)

select
    'stuck_tensor' as kind,
    case when has_no_gradient then 'note' else 'warning' end as severity,
    run,
    step,
    name,
    format(
        'No element changed between steps {} and {}, through {} optimizer steps at a learning rate of up to {}. ',
        first_step, step, n_steps, digits(top_lr)
    ) || case
        when has_no_gradient then 'Its gradient is exactly zero: check that this is meant.'
        else format('The updates are too small for {}: keep a float32 master copy, or raise the learning rate.', dtype)
    end as message
from trained
anti join stored('frozen') using (run, name)
where n_steps > 0;

create view finding_update_spike as
-- The distance moved is over spike_factor times the median of what the last two to five intervals predict.
-- Each predicts its own distance, scaled for length (as a straight line if longer, as a random walk if
-- shorter) and for any rise in learning rate. A spike that follows a spike or an optimizer reset is the same event.
with intervals as (
    select
        b.run, b.step, l2, is_estimate, a.first_seen as since, b.step - a.first_seen as length, (a.lr + b.lr) / 2 as lr,
        row_number() over (partition by b.run order by b.step) as position
    from model_diffs
    inner join finite_checkpoints as a on a.run = run_a and a.step = step_a
    inner join sound_checkpoints as b on b.run = run_b and b.step = step_b
    where kind = 'previous' and l2 > 0
),

predicted as (
    select
        now.run, now.step, now.since, now.position, now.l2, now.is_estimate,
        median(
            past.l2
            * greatest(now.length / past.length, sqrt(now.length / past.length))
            * greatest(1, coalesce(now.lr / nullif(past.lr, 0), 1))
        ) as expected
    from intervals as now
    inner join intervals as past on past.run = now.run and now.position - past.position between 1 and 5
    group by all
    having count(*) >= 2
),

spikes as (
    select run, step, since, l2, expected, is_estimate
    from predicted
    cross join thresholds
    where l2 > spike_factor * expected
    qualify position - lag(position, 1, -1) over (partition by run order by step) > 1
),

largest as (
    select run_b as run, step_b as step, arg_max(name, (sq, name)) as name
    from stored('diffs')
    semi join spikes on run_b = spikes.run and step_b = spikes.step
    where kind = 'previous' and role = 'weight' and not is_buffer and not is_slice
    group by all
)

select
    'update_spike' as kind,
    'warning' as severity,
    run,
    step,
    coalesce(name, '*') as name,
    format(
        'The weights moved {}{} since step {}: {} times the {} that earlier intervals predict{}. '
        || 'Look at the loss, the learning rate and the data in between.',
        digits(l2), if(is_estimate, ' (an estimate)', ''), since, digits(l2 / expected), digits(expected),
        coalesce(', and most in ' || name, '')
    ) as message
from spikes
left join largest using (run, step)
anti join finding_optimizer_reset using (run, step);

create view findings as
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
union all from finding_outlier_run;

create view relations as
-- One row per pair of runs: how they relate. Equality is by digest, so it is known for deleted files too.
-- Checkpoints that are duplicates, or that come after a NaN, are left out.
--   run_a, run_b: run_a sorts before run_b
--   relation: identical, fork (equal up to a step, then apart), shared_init, independent or unknown
--   last_equal_step, first_divergent_step: among the steps that both saved; NULL for independent runs
--   n_shared_steps: how many steps both saved
--   correlation: the median centred correlation of their matrices, at the first step that was compared
with shared as (
    select
        a.run as run_a,
        b.run as run_b,
        count(*) as n_shared_steps,
        max(step) filter (a.digest = b.digest) as last_equal_step,
        min(step) filter (a.digest <> b.digest) as first_unequal_step
    from sound_checkpoints as a
    inner join sound_checkpoints as b using (step)
    where a.run < b.run and a.digest is not null and b.digest is not null
    group by all
),

first_compared as (
    select kind, run_a, run_b, min(step_a) as step_a
    from stored('pairs')
    semi join sound_checkpoints as a on a.run = run_a and a.step = step_a
    semi join sound_checkpoints as b on b.run = run_b and b.step = step_b
    where kind = 'cross_run' and list_contains(measured, '*')
    group by all
),

-- Centred, and matrices only: norm gains start at 1 in every run.
correlated as (
    select run_a, run_b, median(cosine_of(centred_dot, centred_sq_a, centred_sq_b)) as correlation
    from stored('diffs')
    semi join first_compared using (run_a, run_b, step_a)
    where kind = 'cross_run' and role = 'weight' and is_matrix and not is_buffer and not is_slice
    group by all
),

names as (
    select run, max(step) as last_step from checkpoints group by run
),

judged as (
    select
        a.run as run_a, b.run as run_b, n_shared_steps, last_equal_step, first_unequal_step, correlation,
        case
            when n_shared_steps is null or last_equal_step > first_unequal_step then 'unknown'
            -- Equal before either had trained says nothing of what followed.
            when first_unequal_step is null and last_equal_step = 0 and a.last_step + b.last_step > 0 then 'unknown'
            when first_unequal_step is null then 'identical'
            when last_equal_step > 0 then 'fork'
            when last_equal_step = 0 or correlation > shared_init_correlation then 'shared_init'
            when correlation is not null then 'independent'
            else 'unknown'
        end as relation
    from names as a
    inner join names as b on a.run < b.run
    left join shared on shared.run_a = a.run and shared.run_b = b.run
    left join correlated on correlated.run_a = a.run and correlated.run_b = b.run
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
from judged;

create view first_differences as
-- One row per pair of runs that part, and weight that differs at their first divergent step.
--   run_a, run_b, step: the runs, and that step
--   name: the weight
--   rank: 1 for the weight that differs most, by l2
--   share: its part of the squared distance
--   l2, rel_l2, n_changed, numel: as in `diffs`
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
where kind = 'cross_run' and role = 'weight' and not is_slice and n_changed > 0;

create view gradient_steps as
-- One row per run and recorded optimizer step, from `ckptdiff run`.
--   run, step: the step is the optimizer's own count, after the update
--   grad_norm: of the gradient that the optimizer was given: unscaled, and after any clipping
--   snr: |EMA of g|² over the EMA of |g|², over the recorded steps; NULL for the first seven
select run, step, grad_norm, snr
from stored('gradient_steps')
qualify row_number() over (partition by run, step order by recorded desc) = 1;

create view gradients as
-- One row per run, step and selector, from `per_sample_gradients`.
--   run, step, name: the name is the selector, without spaces
--   n_samples: how many samples
--   avg_per_sample_norm: the mean of the samples' gradient norms
--   mean_grad_norm: the norm of their mean gradient
--   snr: the second over the first: 1 if the samples agree, near 1 / sqrt(n_samples) if they are noise
select
    run,
    step,
    name,
    n_samples,
    avg_per_sample_norm,
    mean_grad_norm,
    mean_grad_norm / avg_per_sample_norm as snr
from stored('gradients')
qualify row_number() over (partition by run, step, name order by recorded desc) = 1;

-- The columns of `spectra`, from its table or from that of its superseded rows.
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

create view weight_names as
-- One row per name of a weight or of a scanned slice.
select name, bool_or(is_buffer) as is_buffer, bool_or(is_slice) as is_slice
from stored('tensors')
where role = 'weight' and not starts_with(run, 'base:')
group by name;

create view problems as
-- One row per checkpoint, tensor or comparison that was left out.
--   path, run, step, name: what was left out, as far as it is known
--   cause: a short word for the kind of problem
--   detail: what is wrong, and what to do
select path, run, step, name, cause, detail
from stored('problems');

create view spectra as
-- One row per run, step, matrix and target, after `scan --spectra`: in how many directions does it lie?
--   run, step, name: which matrix; a convolution is its output channels against the rest
--   target: weight, or change since the base or the run's first checkpoint
--   singular_values: the largest 64
--   stable_rank: the squared norm over the largest singular value squared
--   energy_1, energy_8, energy_64: the share of the squared norm in that many directions
--   rank: how many singular values exceed a thousandth of the largest; NULL if 64 or more do
--   is_estimate: false if the shorter side is at most 1,024, where the values are exact
select * exclude (version)
from spectrum_statistics('spectra');

create view superseded as
-- One row per run, step and version: a checkpoint whose rows have left the views, and are kept in
-- `superseded_tensors` and its kin.
--   run, step: which checkpoint
--   version: counts the times that rows left this store's views; rows that left together share it
--   reason: what the scan saw
--   is_partial: true where the weights are as before, and only rows of the optimizer or an average left
--   superseded_at: when, in UTC
--   path, lr, loss, optimizer_step, digest: as in `checkpoints`
select run, step, version, reason, is_partial, superseded_at, path, lr, loss, optimizer_step, digest
from stored('superseded_checkpoints');

create view superseded_configs as
-- One row per run, version and key: the config that a run had when it was superseded.
--   version: as in `superseded`
--   run, key, value: as in `configs`
select run, version, key, value
from stored('superseded_configs');

create view superseded_diffs as
-- One row per kind, pair of checkpoints, version, role and name: rows that have left `diffs`.
-- A pair is here too once a checkpoint has come in before its later side, so that it is not what its kind says.
--   version: as in `superseded`
--   kind, run_a, step_a, run_b, step_b, role, name, layer, family, is_buffer: as in `diffs`
--   is_slice, numel, l1, l2, linf, rel_l2, cosine, n_changed, l2_a, l2_b: as in `diffs`
from diff_statistics('superseded_diffs');

create view superseded_moments as
-- One row per run, step, version and name: rows that have left `moments`.
--   version: as in `superseded`
--   run, step, name, layer, family, is_slice, numel, named_by: as in `moments`
--   optimizer_step, lr, exp_avg_l2, exp_avg_sq_mean, update_rms, update_to_weight, snr, eps_dominated_frac: as in `moments`
from moment_statistics('superseded_moments');

create view superseded_spectra as
-- One row per run, step, version, matrix and target: rows that have left `spectra`.
-- A change is here too once it was taken again since another checkpoint.
--   version: as in `superseded`
--   run, step, name, target, singular_values: as in `spectra`
--   stable_rank, energy_1, energy_8, energy_64, rank, is_estimate: as in `spectra`
from spectrum_statistics('superseded_spectra');

create view superseded_tensors as
-- One row per run, step, version, role and name: rows that have left `tensors`.
--   version: as in `superseded`
--   run, step, role, name, layer, family, is_buffer, is_slice, shape, dtype: as in `tensors`
--   numel, l1, l2, mean, std, min, max, n_zero, n_nonfinite, digest: as in `tensors`
from tensor_statistics('superseded_tensors');
