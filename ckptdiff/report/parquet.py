"""Each public view as one plain parquet file, for people without ckptdiff."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from ckptdiff.errors import CkptdiffError
from ckptdiff.store.query import Session
from ckptdiff.store.views import Definition, definitions

HEADING = "# Views of a ckptdiff store\n"
ABOUT = "README.md"


def export_parquet(session: Session, folder: Path) -> int:
    """Replaces an earlier export once all files are written, and gives their number."""
    views = [view for view in definitions().values() if view.is_public and not view.is_macro]
    names = [ABOUT, *(f"{view.name}.parquet" for view in views)]
    session.keep("relations", "model_diffs", "model_norms", "moment_totals")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_ours = (folder / ABOUT).is_file() and (folder / ABOUT).read_bytes().startswith(HEADING.encode())
        if not is_ours and (taken := [name for name in names if (folder / name).exists()]):
            raise CkptdiffError(f"{folder / taken[0]} is not from an earlier export. Choose an empty folder.")
        with TemporaryDirectory(dir=folder, prefix=".") as scratch:
            for view in views:
                meanings = {"meaning": view.meaning, "columns": json.dumps(view.columns)}
                session.write_parquet(view.name, Path(scratch, f"{view.name}.parquet").absolute(), meanings)
            Path(scratch, ABOUT).write_text("\n".join([HEADING, *map(_described, views)]), "utf-8")
            for name in names:
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise CkptdiffError(f"cannot write {folder}: {error.strerror}. Choose another folder.") from error
    return len(views)


def _described(view: Definition) -> str:
    columns = "".join(f"- `{names}`: {meaning}\n" for names, meaning in view.column_groups)
    return f"## {view.name}.parquet\n\n{view.meaning}\n\n{columns}"
