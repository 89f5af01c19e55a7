"""Print docs/views.md from the headers of the SQL files. `make docs` runs this."""

from ckptdiff.store.views import definitions

print("# Views\n")
print("Generated from the files in `sql/` by `make docs`. `ckptdiff sql` prints the same, and")
print("`ckptdiff sql NAME` one view. What `sql/parts` and `sql/findings` define may change between releases.")
for view in definitions().values():
    if view.is_public:
        print(f"\n## `{view.signature}`\n\n{view.meaning}\n\n| column | meaning |\n|---|---|")
        for names, meaning in view.column_groups:
            cell = meaning.replace("|", r"\|")
            print(f"| {', '.join(f'`{name}`' for name in names.split(', '))} | {cell} |")
