"""`views.sql`: the public views of a store, for a DuckDB shell that has no ckptdiff."""

from functools import cache

from ckptdiff.logs.incidental import INCIDENTAL_KEY, PATH_VALUE
from ckptdiff.model_order import INPUT, OUTPUT
from ckptdiff.store.tables import blank_columns
from ckptdiff.views.definitions import in_order, public

PATTERNS = {
    "incidental_key": INCIDENTAL_KEY,
    "path_value": PATH_VALUE,
    "input_name": INPUT.pattern,
    "output_name": OUTPUT.pattern,
}
HEAD = """\
-- The views of this ckptdiff store. In this folder, run: duckdb -init views.sql
set variable files = (
    select tables from read_json('ckptdiff.json', columns = {tables: 'map(varchar, varchar[])'})
);
"""
# DuckDB binds a view anew at each use, which grows exponentially with depth. A CTE is bound once.
WITH_PARTS = """\
create macro with_parts(names) as
'with ' || array_to_string([getvariable('parts')[part] for part in names], ', ') || ' from ' || names[-1]"""


def variables() -> str:
    """What `stored` needs to show a table or a column that the files lack, and the patterns that Python has too."""
    entries = ",\n".join(f"    '{table}': '{columns}'" for table, columns in blank_columns().items())
    patterns = "".join(f"set variable {name} = '{pattern}';\n" for name, pattern in PATTERNS.items())
    return f"set variable columns = map {{\n{entries}\n}};\n{patterns}"


@cache
def shell_script() -> str:
    """The macros, and what they read, stand by themselves. No view is bound before it is queried."""
    needed = in_order(each.name for each in public())
    bound = in_order(each.name for each in needed if each.is_macro)
    parts = [each for each in needed if each not in bound]
    texts = (
        f"'{each.name}': $sql${each.name} as {'' if each.is_table else 'not '}materialized (\n{each.body}\n)$sql$"
        for each in parts
    )
    views = (
        f"create view {view.name} with (defer_binding) as\n"
        f"from query(with_parts({[each.name for each in in_order([view.name]) if each in parts]}))"
        for view in parts
        if view.is_public
    )
    statements = [*(each.statement for each in bound), "set variable parts = map {\n" + ",\n".join(texts) + "\n}"]
    return HEAD + variables() + "".join(f"\n{each};\n" for each in (*statements, WITH_PARTS, *views))
