"""`scan --text` and `effect --text` on a published model, against a script that only runs it as often."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.study import Figure
from benchmarks.timing import CKPTDIFF, Scratch, best
from ckptdiff.discover.hub import located

MODEL = "distilbert/distilgpt2"
WORDS = "the kettle boiled and she poured water over tea leaves "


def scoring(scratch: Scratch) -> Iterator[Figure]:
    model, text = located(MODEL), scratch.folder / "text.txt"
    for repeats in (10, 200):
        text.write_text(WORDS * repeats)
        commands = {
            "`scan --text`": (1, [*scratch.scan(Path(model)), "--text", text]),
            "`effect --text --points 3`": (3, [CKPTDIFF, "effect", model, model, "--text", text, "--points", 3]),
        }
        for what, (passes, command) in commands.items():
            script = [sys.executable, "-m", "benchmarks.scoring", model, text, passes]
            theirs, ours = best(script, [*command, "--device", "cpu"], rounds=2, before=scratch.empty_store)
            ratio = f"{ours.seconds / theirs.seconds:.2f}× ({ours.seconds:.1f} s)"
            yield f"{what} on {10 * repeats:,} words, against transformers alone", ratio, ""


if __name__ == "__main__":
    import torch
    import transformers

    loaded = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
    ids = torch.tensor(transformers.AutoTokenizer.from_pretrained(sys.argv[1])(Path(sys.argv[2]).read_text()).input_ids)
    with torch.no_grad():
        for _ in range(int(sys.argv[3])):
            print([loaded(window[None], labels=window[None]).loss for window in ids.split(1024)])
