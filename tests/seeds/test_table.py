"""`seeds`, and what goes into a paper or to a colleague: tables, figures and plain files."""

import json
import re
import statistics
import struct

import numpy as np
import polars as pl
import pytest
from product import cli, close, panels, rows
from scipy import stats
from training import write
from walks import distance, walk

import ckptdiff
from ckptdiff.answers.seeds.table import seed_table
from ckptdiff.derive.session import session
from ckptdiff.render.markup import marked_up
from ckptdiff.render.seeds import plus_minus, to_read
from ckptdiff.render.sizing import parse_size
from ckptdiff.views.definitions import definitions

LOSSES = {
    0.01: [0.50, 0.52, 0.51, 0.49, 0.48],
    0.002: [0.70, 0.71, 0.69, 1.90, 0.72],
    0.0005: [0.90, 0.93, 0.91, 0.92, 0.94],
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The slowest setting kept only its last two checkpoints, and one run is there twice."""
    root, kept = tmp_path_factory.mktemp("table") / "runs", {}
    for index, (lr, losses) in enumerate(LOSSES.items()):
        saves = (10, 20) if lr == 0.0005 else (0, 10, 20)
        for seed, loss in enumerate(losses):
            config = {"base_lr": lr, "seed": seed, "width": 24}
            kept[lr, seed] = walk(
                root / f"r{index}{seed}", seed, 9 * index + seed, saves, 10 * lr, 0, loss, config=config
            )
    walk(root / "r00_again", 0, 0, pace=0.1, logged=0.5, config={"base_lr": 0.01, "seed": 0, "width": 24})
    ckptdiff.scan(root, root.with_name("store"))
    return root.with_name("store"), kept


def test_the_table_has_a_row_for_each_setting_and_one_window_for_all(sweep):
    store, kept = sweep
    for row, lr in zip(
        json.loads(cli("seeds", "--format", "json", "--store", store).stdout), sorted(LOSSES), strict=True
    ):
        interval = stats.ttest_1samp(LOSSES[lr], 0).confidence_interval()
        assert (row["base_lr"], row["n"], row["drift_since_step"], "width" in row) == (str(lr), 5, 10, False)
        assert [row[f"val_loss_{figure}"] for figure in ("mean", "std", "ci_low", "ci_high")] == close(
            [statistics.mean(LOSSES[lr]), statistics.stdev(LOSSES[lr]), *interval]
        )
        assert row["drift_mean"] == close(statistics.mean(distance(kept[lr, s][10], kept[lr, s][20]) for s in range(5)))


def test_the_text_says_what_the_figures_are_and_names_the_odd_seed(sweep):
    shown = " ".join(cli("seeds", "--store", sweep[0]).stdout.split())
    assert shown.startswith("base_lr n val_loss drift 0.0005 5 0.920 ± 0.016")
    assert "Mean ± standard deviation across n seeds: val_loss at step 20; drift from step 10 to 20." in shown
    assert "r00_again with r00" in shown
    size = (1.9 - 0.705) / statistics.stdev([0.70, 0.71, 0.69, 0.72])
    p = 45 * 2 * stats.t.sf(size / 1.25**0.5, 3)
    assert (
        "base_lr=0.002: r13. Its val_loss is 1.9, and the others have 0.69 to 0.72. "
        f"That is more than chance explains (p = {p:.2g}, corrected for 45 tries)."
    ) in shown
    assert shown.count("With 5 seeds, that cannot be told from chance.") == 2
    assert "Among 5 seeds, val_loss is not shown to go with any of" in shown


def test_latex(sweep):
    lines = cli("seeds", "--metric", "val_loss", "--format", "latex", "--store", sweep[0]).stdout.splitlines()
    table = [" ".join(line.split()) for line in lines if not line.startswith("% ")]
    assert table[:5] == [
        r"\begin{tabular}{lrl}",
        r"\hline",
        r"base\_lr & n & val\_loss \\",
        r"\hline",
        r"0.0005 & 5 & 0.920 $\pm$ 0.016 \\",
    ]
    assert table[-1] == r"\end{tabular}"


def test_names_stay_text_in_markup():
    names = [["*"], ["[a]|b_c"], ["\\input{x} 5% --\n<i>"], ["007"]]
    latex, markdown = ([line.strip(" |") for line in marked_up(["$n"], names, each)] for each in ("latex", "markdown"))
    assert [line[:-2].strip() for line in (latex[2], *latex[4:8])] == [
        r"\$n",
        "{*}",
        r"{[}a{]}\textbar{}b\_c",
        r"\textbackslash{}input\{x\} 5\% -{}-\textbackslash{}n\textless{}i\textgreater{}",
        "007",
    ]
    assert markdown[2:] == [r"\*", r"\[a\]\|b_c", r"\\input{x} 5% --\\n\<i\>", "007"]
    assert r"\_\_a\_\_" in marked_up(["__a__"], [], "markdown")[0]


@pytest.mark.parametrize(
    ("mean", "std", "text"),
    [
        (39.3141, 0.0712, "39.314 ± 0.071"),
        (0.5, 0.0996, "0.50 ± 0.10"),
        (-1234.4, 120.0, "-1234 ± 120"),
        (3.21e-7, 4.5e-9, "3.210e-07 ± 4.5e-09"),
        (2.0, 1e-9, "2.00000 ± 1e-09"),
        (2.0, 0.0, "2 ± 0"),
        (2.0, None, "2"),
    ],
)
def test_a_mean_has_the_digits_that_its_spread_allows(mean, std, text):
    assert plus_minus(mean, std) == text


def test_what_goes_with_a_metric_in_one_cohort_whose_runs_are_uneven(root, store):
    paces = [0.01, 0.013, 0.017, 0.02, 0.026, 0.03]
    losses = [1 - 10 * pace + seed % 2 / 200 for seed, pace in enumerate(paces)]
    kept = [walk(root / f"s{seed}", seed, seed, (0, 20), paces[seed], logged=losses[seed]) for seed in range(6)]
    walk(root / "s6", 6, 6, (0, 10), logged=5.0)
    ckptdiff.scan(root, store)
    with session(store) as opened:
        table = seed_table(opened, [], None)
    assert to_read(table)[1][0][:2] == ["all", 6]
    assert "Left out of val_loss and drift, with no such value at step 20: s6." in table.remarks
    parts = ("", "h.0.", "h.1.", "h.2.", "attn", "mlp")
    best = min(
        (stats.pearsonr([distance(*run.values(), part) for run in kept], losses) for part in parts),
        key=lambda r: r.pvalue,
    )
    assert re.search(
        rf"Among 6 seeds, val_loss goes with \d+ of 12 .* drift of [^;]* \(r = {best.statistic:.2f},", table.remarks[-1]
    )


def test_benjamini_and_hochberg(study):
    ps = list(np.random.default_rng(0).random(30) ** 3)
    tests = "select 0 as step, '' as metric, '' as family, unnest(?) as p"
    found = rows(study.store, f"with tests as ({tests}) select q from with_q('tests') order by p", ps)
    assert [q for (q,) in found] == close(list(stats.false_discovery_control(sorted(ps))))


def test_a_logged_name_never_mixes_with_a_statistic_of_the_weights(root, store):
    for seed in (1, 2):
        walk(root / f"s{seed}", seed, seed)
        write(root / f"s{seed}/log.csv", f"step,l2\n20,{seed}\n")
    ckptdiff.scan(root, store)
    query = "select metric, n_runs, mean < 2 from seed_spread where name = '*' and step = 20 and metric like '%l2'"
    assert sorted(rows(store, query)) == [("l2", 2, False), ("logged/l2", 2, True)]


def test_summary_all_leaves_nothing_out(sweep):
    short, whole = (cli("summary", *flags, "--store", sweep[0]).stdout for flags in ([], ["--all"]))
    runs = [run for (run,) in rows(sweep[0], "select run from runs")]
    assert [run for run in runs if f"\n{run} " not in short] != []
    assert [run for run in runs if f"\n{run} " not in whole] == []
    assert whole.count("Across 5 seeds of base_lr=") == 3


def test_export_writes_each_view_with_its_meanings(sweep, tmp_path):
    folder = tmp_path / "it's here"
    cli("export", "--parquet", folder, "--store", sweep[0])
    views = [view for view in definitions().values() if view.is_public and not view.is_macro]
    for view in views:
        path = folder / f"{view.name}.parquet"
        assert json.loads(pl.read_parquet_metadata(path)["columns"]).keys() == set(pl.read_parquet_schema(path))
    assert len(list(folder.iterdir())) == len(views) + 1
    spread = pl.read_parquet(folder / "seed_spread.parquet").filter(metric="val_loss", step=20).sort("mean")
    assert spread["mean"].to_list() == close(sorted(map(statistics.mean, LOSSES.values())))
    assert "- `rel_l2`: l2 over the norm of a" in (folder / "README.md").read_text()
    (folder / "README.md").write_text("mine")
    assert "not from an earlier export" in cli("export", "--parquet", folder, "--store", sweep[0], status=2).stderr
    assert (folder / "README.md").read_text() == "mine"


def test_a_plot_has_a_band_for_each_cohort_in_which_a_rerun_counts_once(sweep):
    [panel], [of_one] = (panels(sweep[0], "metric", names=["val_loss"], runs=runs) for runs in ([], ["r00"]))
    assert set(of_one.rows["series"]) == {"r00"}
    [drift] = panels(sweep[0], "drift", keys=["rel_l2"])
    found = {row["series"]: (row["low"], row["high"]) for row in panel.rows.filter(step=20).rows(named=True)}
    assert found == {
        f"base_lr={lr}": close(tuple(statistics.mean(of) + sign * statistics.stdev(of) for sign in (-1, 1)))
        for lr, of in LOSSES.items()
    }
    assert "base_lr=0.0005, since step 10" in drift.rows["series"]


def test_a_figure_has_the_size_and_the_title_that_were_asked_for(sweep, tmp_path):
    plot = ("plot", "drift", "--store", sweep[0], "--size", "6x2.5in", "--out")
    cli(*plot, tmp_path / "a.svg", "--title", "Drift <b>")
    svg = (tmp_path / "a.svg").read_text()
    assert 'width="576" height="240"' in svg
    assert "Drift &lt;b&gt;" in svg
    assert "standard deviation" in svg
    cli(*plot, tmp_path / "a.png", "--title", "", "--panel", "l2")
    assert struct.unpack(">2I", (tmp_path / "a.png").read_bytes()[16:24]) == (1800, 750)
    assert "does not fit" in cli(*plot, tmp_path / "b.svg", "--size", "150x90", status=2).stderr


@pytest.mark.parametrize("text", ["288x192", "3x2in", "3in X 2 IN", "7,62×5,08cm", "216x144pt"])
def test_sizes_as_people_type_them(text):
    assert parse_size(text) == close((288, 192))
