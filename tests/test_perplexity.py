"""Scoring choices with a language model, against one plain pass for each text."""

import pytest
import torch
import transformers
from tiny import SAMPLE, WINDOW, read, run, write_rows

from cage_ray.models.hardware import Compute
from cage_ray.models.perplexity import CausalPerplexity, MaskedPerplexity
from cage_ray.models.questions import QuestionText

QUESTIONS = [
    *(QuestionText([row["context"]], row["choices"]) for row in SAMPLE[:4]),
    QuestionText([""], ["Nothing is shared.", "These two differ."]),
    QuestionText(["The same"], ["text", "text", "text, and more"]),
]


def causal_score(model, tokenizer, text):
    tokens = tokenizer(text, return_tensors="pt")["input_ids"]
    return -model(tokens, labels=tokens).loss.item()


def masked_score(model, tokenizer, text):
    tokens = tokenizer(text, return_tensors="pt")["input_ids"]
    hidden = torch.eye(tokens.size(1), dtype=torch.bool)[1:-1]
    masked = torch.where(hidden, tokenizer.mask_token_id, tokens)
    return -model(masked, labels=torch.where(hidden, tokens, -100)).loss.item()


CAUSAL = CausalPerplexity, transformers.AutoModelForCausalLM, causal_score
MASKED = MaskedPerplexity, transformers.AutoModelForMaskedLM, masked_score
WAYS = dict.fromkeys(["gpt2", "llama", "openai-gpt"], CAUSAL)
WAYS |= dict.fromkeys(["bert", "roberta", "distilbert"], MASKED)


@pytest.mark.parametrize("kind", WAYS)
@pytest.mark.parametrize("batch_tokens", [1, None])
def test_scores_are_mean_token_log_probabilities(tiny_model, kind, batch_tokens):
    scorer, plain_class, plain_score = WAYS[kind]
    model = plain_class.from_pretrained(tiny_model(kind))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model(kind))
    scores, _ = scorer(tiny_model(kind), Compute(batch_tokens=batch_tokens), 512).score(QUESTIONS)
    for ([context], options, _), row in zip(QUESTIONS, scores, strict=True):
        expected = [plain_score(model, tokenizer, f"{context} {text}".strip()) for text in options]
        assert row == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "roberta"])
def test_long_and_one_token_texts_still_tell_choices_apart(tiny_model, kind):
    questions = [QuestionText([context], ["a", "b"]) for context in ("long " * WINDOW, "")]
    scores, truncated = WAYS[kind][0](tiny_model(kind), Compute(), 512).score(questions)
    assert truncated == 1
    assert all(-50 < min(row) < max(row) < 0 for row in scores)


def test_predict_picks_the_likeliest_text(ray_cluster, tiny_model, tmp_path):
    model = tiny_model("gpt2")
    values = {"scorer": "perplexity", "limit": 4, "precision": "fp32"}
    run("predict", "sample:train", model=model, out=tmp_path, **values)
    scores, _ = CausalPerplexity(model, Compute(), 512).score(QUESTIONS[:4])
    assert [row["prediction"] for row in read(tmp_path)] == [row.index(max(row)) for row in scores]


@pytest.mark.parametrize("kind", ["gpt2", "bert"])
def test_a_tuned_model_finds_the_other_choice_likelier(ray_cluster, tiny_model, tmp_path, kind):
    rows = []
    for row in SAMPLE[:8]:
        choices, label = [row["context"].upper()], row["row"] % 2
        choices.insert(label, row["context"])
        rows.append({"context": "", "choices": choices, "label": label})
    data = write_rows(tmp_path / "q.jsonl", rows)
    values = {"scorer": "perplexity", "picks": "other", "epochs": 60, "learning_rate": 1e-2}
    trained = run(
        "train-classifier", data, model=tiny_model(kind), dev=data, out=tmp_path / "model", **values
    )
    assert trained.results["rows_shared_with_dev"] == 8
    run("predict", data, model=tmp_path / "model", out=tmp_path / "predicted")
    assert run("evaluate", tmp_path / "predicted").results["accuracy"] == 100
