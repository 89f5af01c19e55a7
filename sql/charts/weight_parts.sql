-- The weights that a selector names, or with an empty one all parameters. `part` is a weight's layer, or else its own name.
create macro weight_parts(selector) as table
select
    name,
    coalesce('layer ' || layer_of(name), name) as part,
    -- What takes the input comes before the layers, and the head last.
    dense_rank() over (
        order by
            case
                when layer_of(name) is not null then 1
                when regexp_matches(name, getvariable('output_name'), 'i') then 3
                when regexp_matches(name, getvariable('input_name'), 'i') then 0
                else 2
            end,
            layer_of(name), part
    ) as place
from weight_names
where if(selector = '', not is_buffer and not is_slice, selects(selector, name) and (not is_buffer or name = selector))
