"""`--text`, against transformers' own loss."""

import json

import pytest
import torch
import transformers
from product import close, rows
from tokenizers import Tokenizer, models, pre_tokenizers
from training import save, write

import ckptdiff

WORDS = ["the", "kettle", "boiled", "and", "she", "poured", "water", "over", "tea", "leaves"]
IDS = torch.randint(len(WORDS), (41,), generator=torch.Generator().manual_seed(0))
SIZES = {"vocab_size": 12, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def saved(folder, kind="llama", seed=0, **more):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **SIZES, max_position_embeddings=16, initializer_range=0.3, **more)
    (model := transformers.AutoModelForCausalLM.from_config(config).eval()).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def loss_of(model):
    windows = [(IDS[at : at + 16][: 40 - at], IDS[at + 1 : at + 17]) for at in (0, 16, 32)]
    losses = [torch.nn.functional.cross_entropy(model(x[None]).logits[0], y, reduction="sum") for x, y in windows]
    return sum(losses).item() / 40


@pytest.fixture
def text(tmp_path):
    write(tmp_path / "sample.txt", " ".join(WORDS[at] for at in IDS))
    return tmp_path / "sample.txt"


@pytest.mark.parametrize(("kind", "is_tied"), [("llama", False), ("llama", True), ("gpt2", True)])
def test_the_loss_is_transformers_and_load_gives_what_the_model_takes(root, store, text, kind, is_tied):
    model = saved(root / "a/checkpoint-5", kind, tie_word_embeddings=is_tied)
    ckptdiff.scan(root, store, text=text)
    assert rows(store, "select name, value from metrics") == [("text_loss", close(loss_of(model), rel=1e-5))]
    assert ckptdiff.load(root / "a/checkpoint-5").keys() == model.state_dict().keys()


def test_an_adapter_is_scored_with_its_base(root, store, text, tmp_path):
    model, name = saved(tmp_path / "base"), "model.layers.0.self_attn.v_proj"
    before, (a, b) = loss_of(model), torch.randn(2, 16, 2)
    factors = {f"base_model.model.{name}.lora_{side}.weight": x.contiguous() for side, x in (("A", a.T), ("B", b))}
    save(root / "a/checkpoint-5/adapter_model.safetensors", factors)
    write(root / "a/checkpoint-5/adapter_config.json", json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 2}))
    assert "--base" in ckptdiff.scan(root, store, text=text).problems[0]
    ckptdiff.scan(root, store, text=text, base=tmp_path / "base")
    model.get_submodule(name).weight.data += b @ a.T
    expected = [close(each, rel=1e-5) for each in (loss_of(model), before)]
    assert [each for (each,) in rows(store, "select value from checkpoint_scores order by run")] == expected


def test_no_code_that_a_config_names_is_run(root, store, text, tmp_path):
    model, folder = saved(root / "a"), root / "a"
    write(folder / "mine.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoModelForCausalLM": "mine.Model"}}
    write(folder / "config.json", json.dumps(config | {"_attn_implementation_internal": "no such kernel"}))
    assert ckptdiff.effect(folder, folder, text=text, points=3)["text_loss"][0] == close(loss_of(model), rel=1e-5)
    write(folder / "config.json", json.dumps(config | {"model_type": "mine"}))
    assert "code beside a model is never run" in ckptdiff.scan(root, store, text=text).problems[0]
    assert not (tmp_path / "ran").exists()


def test_a_model_that_sees_ahead_or_lacks_a_part_has_no_loss(root, store, text):
    saved(root / "bert", "bert")
    weights = saved(root / "part").state_dict()
    save(root / "part/model.safetensors", {name: x for name, x in weights.items() if "up_proj" not in name})
    problems = " ".join(ckptdiff.scan(root, store, text=text).problems)
    assert ("bert is not a causal language model" in problems, "it lacks model.layers.0.mlp" in problems) == (
        True,
        True,
    )
    assert rows(store, "from checkpoint_scores") == []


def test_an_average_in_a_folder_is_what_from_pretrained_loads(root):
    a = saved(root / "a", tie_word_embeddings=True)
    b = saved(root / "b", tie_word_embeddings=True)
    save(root / "b/model.safetensors", {name: 1.2 * x for name, x in b.named_parameters()})
    write(root / "b/mine.py", "")
    ckptdiff.average([root / "a", root / "b"], root / "mean")
    mean = transformers.AutoModelForCausalLM.from_pretrained(root / "mean")
    torch.testing.assert_close(mean.state_dict(), {name: 1.1 * x for name, x in a.state_dict().items()})
    assert {path.name for path in (root / "mean").iterdir()} == {path.name for path in (root / "a").iterdir()}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_gives_transformers_loss_too(root, store, text):
    losses = [close(loss_of(saved(root / name, seed=seed)), rel=1e-5) for seed, name in enumerate("ab")]
    ckptdiff.scan(root, store, text=text, device="cuda")
    assert [each for (each,) in rows(store, "select value from checkpoint_scores order by run")] == losses
    assert list(ckptdiff.effect(root / "a", root / "b", text=text, points=3, device="cuda")["text_loss"][::2]) == losses
