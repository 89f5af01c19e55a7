"""A folder of models with no common history of steps."""

import ports
import pytest
from product import cli, close, rows
from training import flat, save

import ckptdiff

NEAREST = "select run, parent, nearest, nearest_rel_l2 from lineage order by run"


def moved(model, seed, share):
    return {name: model[name] + share * (other - other.mean()) for name, other in ports.model(seed).items()}


def gap(of, other):
    return float((flat(of) - flat(other)).norm() / flat(of).norm())


def summary(store):
    return " ".join(cli("summary", "--store", store).stdout.split())


@pytest.fixture(scope="module")
def models():
    plain = ports.model(1)
    chat = moved(plain, 2, 0.3)
    return {"chat": chat, "chat_safe": moved(chat, 3, 0.1), "plain": plain, "stranger": ports.model(4)}


@pytest.mark.parametrize(
    "path",
    [
        lambda name: f"{name}/model.safetensors",
        lambda name: f"{name}.safetensors",
        lambda name: f"{name}/checkpoint-{100 * len(name)}/model.safetensors",
    ],
    ids=["folders", "files", "at steps of their own"],
)
def test_each_has_its_nearest_relative_and_none_is_a_seed(models, root, store, path):
    for name, model in models.items():
        save(root / path(name), model)
    ckptdiff.scan(root, store)
    nearest = {"chat": "chat_safe", "chat_safe": "chat", "plain": "chat"}
    assert rows(store, NEAREST) == [
        *((run, None, other, close(gap(models[run], models[other]))) for run, other in nearest.items()),
        ("stranger", None, None, None),
    ]
    assert rows(store, "select relation, count(*) from relations group by all order by 1") == [
        ("independent", 3),
        ("related", 3),
    ]
    text = summary(store)
    assert f"related to chat, {100 * gap(models['plain'], models['chat']):.3g}% apart" in text
    assert "do not show which came first" in text
    assert [words for words in (" seeds", "same start", "descends") if words in text] == []


def test_a_base_gives_how_far_each_has_gone(models, root, store, tmp_path):
    tuned = {name: model for name, model in models.items() if name != "plain"}
    for name, model in tuned.items():
        save(root / name / "model.safetensors", model)
    ckptdiff.scan(root, store, base=save(tmp_path / "plain.safetensors", models["plain"]))
    assert rows(store, "select run, parent is not null, base_rel_l2 from lineage order by run") == [
        (name, name != "stranger", close(gap(models["plain"], model))) for name, model in tuned.items()
    ]
    assert f"probably descends from the base, {100 * gap(models['plain'], models['chat']):.3g}% away" in summary(store)


def test_a_label_or_their_seeds_make_them_seeds(root, store):
    for seed in (1, 2, 3):
        save(root / f"seed{seed}/model.safetensors", ports.model(seed))
        save(root / f"try_{'abc'[seed - 1]}/model.safetensors", ports.model(seed, width=16))
    ckptdiff.scan(root, store)
    query = "select count(*) filter (stands_alone), count(distinct cohort) from runs"
    assert rows(store, query) == [(3, 4)]
    cli("label", "--cohort", "^(seed|try)", "--store", store)
    assert rows(store, query) == [(0, 2)]
