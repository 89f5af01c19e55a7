-- Public. One row per thing that went wrong. Each rule is a file in sql/rules, `thresholds` has their settings, and
-- `coverage` says which could be applied. What another finding explains is folded into that one's message.
--   kind: the rule's name, such as optimizer_reset
--   severity: error, warning, or note for what is usually deliberate
--   run, step: where it shows: at a checkpoint, or at the step that the log gives
--   name: the tensor, or a star for the whole model
--   message: the evidence, the likely causes, and what to look at
with placed as (
    -- A log gives a finding its exact step, and the weights only the next save's. So two are at one place if their next save is.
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
