"""Credentials stay out of the store, and settings that only look like them stay in."""

import pytest
from product import rows
from training import save, weights

import ckptdiff
from ckptdiff.formats.facts import flattened


def test_secrets_stay_out_of_the_store(root, store):
    config = {
        "hub_token": "SECRET", "wandb": {"api_key": "SECRET"},
        "db": "postgres://me:SECRET@host/db", "aws_secret_access_key": "SECRET",
        "url": "https://host/file?signature=SECRET", "note": "hf_" + "SECRET" * 6,
        "tokenizer": "gpt2", "max_tokens": 5, "pad_token_id": 0, "optim": {"betas": (0.9, 0.95)},
    }  # fmt: skip
    save(root / "step1.pt", {"model": weights(), "config": config})
    ckptdiff.scan(root, store)
    kept = {"tokenizer": "gpt2", "max_tokens": "5", "pad_token_id": "0", "optim.betas": "[0.9, 0.95]"}
    assert dict(rows(store, "select key, value from configs")) == kept


@pytest.mark.parametrize(
    "key",
    [
        *("api-key", "API KEY", "apiKey", "X-API-Key", "access-key", "private-key", "wandb-key", "wandb.key"),
        *("hf_token_write", "HF-TOKEN", "authToken", "passphrase", "db.connectionString", "use_auth"),
    ],
)
def test_a_secret_key_in_any_spelling(key):
    assert flattened({key: "x", "nested": {key: "x"}}) == {}


@pytest.mark.parametrize(
    "key",
    ["key", "key_dim", "num_key_value_heads", "token_dim", "eos-token", "use_cls_token", "author", "max_new_tokens"],
)
def test_a_setting_is_kept(key):
    assert flattened({key: 3}) == {key: "3"}


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (["--lr", "1", "--password", "a b", "--fast"], '["--lr", "1", "--password", "<hidden>", "--fast"]'),
        (["--api-key=abc", "--lr=1"], '["--api-key=<hidden>", "--lr=1"]'),
        (["--token", 12345], '["--token", "<hidden>"]'),
        (["--password", 'a"b'], '["--password", "<hidden>"]'),
        ("train.py --fast --hf-token abc --lr 1", "train.py --fast --hf-token <hidden> --lr 1"),
        ("WANDB_API_KEY='a b' python train.py", "WANDB_API_KEY='<hidden>' python train.py"),
        (["+wandb.api_key=abc", "lr=1"], '["+wandb.api_key=<hidden>", "lr=1"]'),
        ('{"password": "abc", "lr": 1}', '{"password": "<hidden>", "lr": 1}'),
        ("--opts=db_password=abc", "--opts=db_password=<hidden>"),
        ("one token at a time", "one token at a time"),
    ],
)
def test_a_command_line_keeps_all_but_its_secrets(value, stored):
    assert flattened({"argv": value}) == {"argv": stored}


def test_a_long_list_of_arguments():
    stored = flattened({"argv": [*["-v"] * 70, "--password", "abc", "--api-key=abc"]})
    assert [stored[f"argv.{index}"] for index in (70, 71, 72)] == ["--password", "<hidden>", "--api-key=<hidden>"]
