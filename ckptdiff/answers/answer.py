"""What every answer has: sentences that lead, and a table. That is also how it shows in Python and in a notebook."""

import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ckptdiff.wording import safe

if TYPE_CHECKING:
    import polars as pl

ROWS_SHOWN, LETTERS_SHOWN = 40, 300
Table = tuple[Sequence[str], Sequence[Sequence[Any]]]  # the columns' names, and the rows


class Answer:
    __slots__ = ()

    def sentences(self) -> Iterable[str]:
        """The answer comes first."""
        raise NotImplementedError

    def table(self) -> Table:
        raise NotImplementedError

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        columns, rows = self.table()
        return pl.DataFrame(list(map(tuple, rows)), schema=list(columns), orient="row", infer_schema_length=None)

    def __repr__(self) -> str:
        with _showing_all():
            table = str(rows).split("\n") if len(rows := self.frame()) else []
        return "\n".join(map(safe, [*self.sentences(), *table]))

    def _repr_html_(self) -> str:
        with _showing_all():
            table = rows._repr_html_() if len(rows := self.frame()) else ""
        # Jupyter would take what lies between two dollar signs for a formula.
        paragraphs = "".join(f"<p>{html.escape(safe(sentence))}</p>" for sentence in self.sentences())
        return f'<div class="tex2jax_ignore mathjax_ignore">{paragraphs}{table}</div>'


def _showing_all() -> Any:
    import polars as pl

    return pl.Config(
        tbl_rows=ROWS_SHOWN,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=LETTERS_SHOWN,
        tbl_hide_column_data_types=True,
    )
