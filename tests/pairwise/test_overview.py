"""What a plain `diff` says of the whole model, and the options that Python shares with the command."""

import json
import logging

import ports
import pytest
import torch
from product import cli, close, rows
from training import flat, save, weights, write

import ckptdiff


def files(folder, a, b):
    return save(folder / "a.safetensors", a), save(folder / "b.safetensors", b)


def said(*arguments, status=1):
    return " ".join(cli("diff", *arguments, status=status).stdout.split())


def apart(a, b, wanted=lambda name: True):
    x, y = flat(a, wanted), flat(b, wanted)
    return float((x - y).norm()), float((x - y).norm() / x.norm())


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """Layer 0 is frozen, and layer 2 moves twice as far as the rest."""
    a = ports.model(1)
    moves = {name: {"layers.0": 0, "layers.2": 0.2}.get(name[:8], 0.1) for name in a}
    b = {name: a[name] + moves[name] * (other - other.mean()) for name, other in ports.model(2).items()}
    return files(tmp_path_factory.mktemp("tuned"), a, b), a, b


def test_the_distance_comes_first_and_then_whether_they_are_related(tuned):
    pair, a, b = tuned
    l2, share = apart(a, b)
    text = said(*pair)
    assert text.startswith(
        f"Different: the models are {l2:.4g} apart, which is {100 * share:.3g}% of A's norm. They are related:"
    )
    assert ("largest changes" in text, "--match content" in text) == (True, False)


def test_strangers_are_not_ranked_though_their_gains_are_alike(root):
    text = said(*files(root, ports.model(1), ports.model(2)))
    assert "They look unrelated, unless B was rearranged: 26 of 26 matrices do not correlate" in text
    assert ("largest changes" in text, "--match content" in text) == (False, True)


def test_other_names_and_moved_layers_bring_the_offer(root):
    a = ports.model(1)
    assert "try --match content" in said(*files(root, a, ports.values(ports.rename(ports.held(a)))))
    text = said(*files(root, a, ports.values(ports.layers_of(ports.held(a), [0, 2, 1]))))
    assert "related in part: 16 of 26 matrices do not correlate" in text
    assert "--match content" in text


@pytest.mark.parametrize(
    ("by", "group", "members", "n_tensors", "n_differ"),
    [("layer", "layers.2", "layers.2.", 14, 14), ("family", "layers.*.up.weight", ".up.weight", 3, 2)],
)
def test_groups_add_their_tensors_up(tuned, by, group, members, n_tensors, n_differ):
    pair, a, b = tuned
    found = ckptdiff.diff(*pair, by=by).to_dicts()
    [row] = [row for row in found if row["name"] == group]
    assert (row["l2"], row["rel_l2"]) == close(apart(a, b, lambda name: members in name))
    assert (row["n_tensors"], row["n_differ"]) == (n_tensors, n_differ)
    assert sum(row["n_tensors"] for row in found) == len(a)
    assert json.loads(cli("diff", *pair, "--by", by, "--format", "json", status=1).stdout) == found


def test_a_bar_is_as_long_as_its_layer_moved(tuned):
    lines = cli("diff", *tuned[0], "--by", "layer", "--only", "layers.*", status=1).stdout.splitlines()
    assert [line.count("█") for line in lines if line.startswith("layers.")] == [0, pytest.approx(12, abs=1), 24]


def test_python_has_every_option_of_the_command(tuned, caplog):
    pair, a, b = tuned
    changes = {name: apart({name: a[name]}, {name: b[name]})[1] for name in a if "up.weight" in name}
    assert ckptdiff.diff(*pair, only="up.weight", top=1)["name"].to_list() == [max(changes, key=changes.get)]
    columns = (a["embed.weight"].double() - b["embed.weight"].double()).norm(dim=0).topk(2)
    found = ckptdiff.diff(*pair, rows="embed", axis=1, top=2)
    assert (found["index"].to_list(), found["l2"].to_list()) == (
        columns.indices.tolist(),
        close(columns.values.tolist()),
    )
    with caplog.at_level(logging.WARNING):
        ckptdiff.diff(*pair, frozen=["layers.0.*", "layers.1.up.bias"])
    assert caplog.messages == ["Frozen layers.1.up.bias did NOT hold: 1 differ, such as layers.1.up.bias."]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"match": "shape"}, "neither name nor content"),
        ({"by": "head"}, "neither layer nor family"),
        ({"top": 0}, "less than 1"),
        ({"axis": 1}, "Give --rows too"),
        ({"rows": "embed", "by": "layer"}, "--by cannot go with it"),
        ({"match": "content", "slices": "embed.weight[:2]"}, "Leave out --match content"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(tuned, options, words):
    with pytest.raises(ckptdiff.CkptdiffError, match=words):
        ckptdiff.diff(*tuned[0], **options)


def test_gamma_and_beta_are_a_norms_weight_and_bias(root, store):
    new = weights(1, **{"fc.weight": (4, 8), "LayerNorm.weight": (8,), "LayerNorm.bias": (8,)})
    old = {"fc.weight": new["fc.weight"], "LayerNorm.gamma": new["LayerNorm.weight"]}
    old["LayerNorm.beta"] = new["LayerNorm.bias"] + 0.5
    a, b = save(root / "a/model.pt", new), save(root / "b/model.pt", old)
    expected = [("LayerNorm.bias", close(2**0.5)), ("LayerNorm.weight", 0), ("fc.weight", 0)]
    assert ckptdiff.diff(a, b).select("name", "l2").rows() == expected
    ckptdiff.scan(root, store)
    assert rows(store, "select name, l2 from diffs order by name") == expected
    assert rows(store, "from problems") == []


def test_lora_deltas_are_lined_up_as_their_factors_are(root):
    deltas = []
    for seed, prefix in enumerate(("base_model.model.", "base_model.model.language_model.")):
        shapes = {f"{layer}.lora_{f}.weight": s for layer in "qv" for f, s in (("A", (2, 6)), ("B", (5, 2)))}
        factors = weights(seed, **shapes)
        save(root / f"{seed}/adapter_model.safetensors", {prefix + name: value for name, value in factors.items()})
        write(root / f"{seed}/adapter_config.json", json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 6}))
        deltas.append(3 * factors["q.lora_B.weight"].double() @ factors["q.lora_A.weight"].double())
    found = [row for row in ckptdiff.diff(root / "0", root / "1").to_dicts() if row["role"] == "lora_delta"]
    assert [row["status"] for row in found] == ["changed", "changed"]
    assert found[0]["l2"] == close(float(torch.dist(*deltas)))
