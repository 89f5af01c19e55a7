"""Write docs/views.md, and the table of rules in docs/findings.md, from the headers of the SQL files."""

import re
from collections import defaultdict
from pathlib import Path

from ckptdiff.views.definitions import definitions, public, rules

DOCS = Path(__file__).parents[1] / "docs"
GROUPS = ("The files", "A resume", "The training", "The seeds")
RULES = re.compile(r"(<!-- Generated .*? -->\n).*", re.DOTALL)


def views_page():
    yield "# Views\n"
    yield "Generated from the files in `sql/` by `make docs`. `ckptdiff sql` prints the same, and"
    yield "`ckptdiff sql NAME` one view. Whatever else `sql/` defines may change between releases."
    for view in public():
        yield f"\n## `{view.signature}`\n\n{view.meaning}\n"
        for names, meaning in view.column_groups:
            yield f"- {', '.join(f'`{name}`' for name in names.split(', '))}: {meaning}"


def rule_tables():
    """A header's first line is `-- GROUP (SEVERITY): EVIDENCE.`, where the severity may be left out."""
    rows = defaultdict(list)
    for kind in rules():
        rule = definitions()[f"finding_{kind}"]
        group, severity, evidence = re.match(r"-- (.+?)( \(\w+\))?: (.+)\.\n", rule.text).groups("")
        assert group in GROUPS, kind
        rows[group].append(f"| `{kind}`{severity} | {evidence} | {rule.columns.get('wrong', '')} |")
    for group in GROUPS:
        yield from (f"\n### {group}\n", "| kind | evidence | can be wrong when |", "|---|---|---|", *rows[group])


def pages():
    tables, findings = "\n".join(rule_tables()), (DOCS / "findings.md").read_text()
    return {
        DOCS / "views.md": "\n".join(views_page()) + "\n",
        DOCS / "findings.md": RULES.sub(lambda found: f"{found[1]}{tables}\n", findings),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
