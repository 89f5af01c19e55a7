"""Tables as people save them, beside a run and through --metrics."""

import os

import polars as pl
import pytest
from product import cli, rows
from training import grid, write

import ckptdiff
from ckptdiff import CkptdiffError

CLEAN = "run,step,val/loss,tokens\nrun0,1000,0.5,1500\nrun0,2000,1.25,3000\n"
EXPECTED = [("tokens", 1000, 1500), ("tokens", 2000, 3000), ("val/loss", 1000, 0.5), ("val/loss", 2000, 1.25)]
SAVED = {
    "clean": CLEAN,
    "from Excel": "\ufeffsep=,\r\n" + CLEAN.replace("\n", ",,\r\n") + ",,,,,\r\n",
    "old Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "German": "Run;Step;Val/Loss;Tokens\nrun0;1.000;0,5;1.500\nrun0;2.000;1,25;3.000\n",
    "French": "run;step;val/loss;tokens\nrun0;1 000;0,5;1\u202f500\nrun0;2 000;1,25;3 000\n",
    "thousands": 'run,step,val/loss,tokens\nrun0,"1,000",0.5,"1,500"\nrun0,"2,000",1.25,"3,000"\n',
    "percent": CLEAN.replace("0.5", "50%").replace("1.25", "125.0 %"),
    "capitals": CLEAN.upper(),
    "a title": "Results by step\n\n" + CLEAN.replace("\n", "\n\n") + "Total,,1.75,4500\n# the end\n",
    "padded and quoted": CLEAN.replace(",", " , ").replace("step", '"step"').replace("0.5", '"0.5"'),
    "from pandas": ",run,step,val/loss,tokens\n0,run0,1000.0,0.5,1.5e3\n1,run0,2000.0,1.25,3000\n",
    "joined and sorted": "tokens,val/loss,step,run\n3000,1.25,2000,run0\n" + CLEAN[: CLEAN.index("run0,2")],
    "long": "run,step,metric,value\n" + "".join(f"run0,{step},{name},{x}\n" for name, step, x in EXPECTED),
    "notes": 'run,step,val/loss,note,tokens\nrun0,1000,0.5,"a,\nb",1500\nrun0,2000,1.25,3,3000\nrun0,9,n/a,ok,-',
}
METRICS = "select name, step, value from metrics where name <> 'note' order by all"


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("is_given", [False, True], ids=["log", "--metrics"])
def test_a_table_as_it_is_really_saved_gives_the_rows_of_a_clean_one(text, is_given, root, store, tmp_path):
    grid(root, runs=1, steps=(1,))
    path = write((tmp_path if is_given else root / "run0") / "metrics.csv", text)
    os.utime(path, (0, 0))
    assert ckptdiff.scan(root, store, metrics=path if is_given else None).problems == ()
    assert rows(store, METRICS) == EXPECTED


def test_parquet_counts_before_a_log_and_is_taken_in_once(root, store, tmp_path):
    grid(root, runs=2, steps=(1,))
    write(root / "run0/log.csv", "step,acc\n1,0.1\n2,0.2\n")
    table = {
        "Run Name": ["run0", "/data/RUN1/"],
        "_step": [1, 1],
        "acc": [0.5, None],
        "test": [{"a": 1}, None],
        "f1": [1, 2],
    }
    pl.DataFrame(table).write_parquet(path := tmp_path / "evals.parquet")
    assert "Took in 5 logged values." in cli("scan", root, "--store", store, "--metrics", path).stdout
    assert rows(store, "select run, step, name, value, source from metrics order by all") == [
        ("run0", 1, "acc", 0.5, "--metrics evals.parquet"),
        ("run0", 1, "f1", 1, "--metrics evals.parquet"),
        ("run0", 2, "acc", 0.2, "log.csv"),
        ("run1", 1, "f1", 2, "--metrics evals.parquet"),
    ]
    assert ckptdiff.scan(root, store, metrics=path).n_logged == 0


REFUSED = {
    "run,step,x\nrum1,1,2\n": "there is no run rum1. The nearest: run1, run0",
    "step,x\n1,2\n": "no column named run",
    "run,x\nrun0,2\n": "no header row with the columns run and step",
    "run,step,x\n": "no numbers",
    "run,step,x\nrun0,best,2\n": "line 2 has values, but 'best' for their step",
    "run,step,x\nrun0,1,2\n,2,3\n": "line 3 has values, but no run",
    "run,step,x\nrun0,1,2\nrun0,2,0.5 ± 0.1\n": "line 3 has '0.5 ± 0.1' under x",
    'run,step,x\nrun0,1,"1,250"\n': "line 2 has '1,250' under x, which is not clearly a number",
    "run,step,x\nrun0,1,0,5\n": "line 2 has 4 cells under 3 headings",
}


@pytest.mark.parametrize("text", REFUSED)
def test_a_table_that_leaves_a_doubt_is_refused_before_anything_is_written(text, root, store, tmp_path):
    grid(root, runs=2, steps=(1,))
    with pytest.raises(CkptdiffError, match=r"--metrics .*evals\.csv: ") as refusal:
        ckptdiff.scan(root, store, metrics=write(tmp_path / "evals.csv", text))
    assert REFUSED[text] in str(refusal.value)
    assert not store.exists()


@pytest.mark.parametrize(("name", "why"), [("gone.parquet", "Check the path"), ("text.parquet", "no parquet file")])
def test_a_file_that_is_no_table(name, why, root, store, tmp_path):
    grid(root, runs=1, steps=(1,))
    write(tmp_path / "text.parquet", CLEAN)
    assert why in cli("scan", root, "--store", store, "--metrics", tmp_path / name, status=2).stderr
