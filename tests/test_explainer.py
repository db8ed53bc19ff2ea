"""The fast paths of causal models, against plain transformers."""

import random

import pytest
import torch
import transformers
from tiny import DECODERS, SAMPLE, WINDOW, generate_alone

from cage_ray.models.cache import Cache
from cage_ray.models.explainer import Explainer
from cage_ray.models.hardware import Compute
from cage_ray.models.linear import Vocabulary
from cage_ray.models.objectives import ExplainerObjective
from cage_ray.models.packing import Packed
from cage_ray.models.prefill import admission_order

PROMPTS = ["W", "Why", *(row["context"] for row in SAMPLE[:20]), SAMPLE[0]["context"] * 3]
REFERENCES = [[row["references"][0], row["choices"][0]][: row["row"] % 3] for row in SAMPLE[:23]]


def test_prompts_are_admitted_longest_first_but_beside_those_that_start_alike():
    short, long, middle = [1, 1], [3, 3, 3, 3, 3, 3], [2, 2, 2, 2, 2]
    like_long, like_middle = [3, 3, 3, 4], [2, 2, 2, 2, 5, 5, 5]
    prompts = [like_middle, short, like_long, middle, long, short]
    admitted = [prompts[index] for index in admission_order(prompts)]
    assert admitted == [long, like_long, middle, like_middle, short, short]


def plain_loss(model, tokenizer, prompt, reference):
    """The summed loss of the reference and its end token, and their number."""
    start = tokenizer(prompt)["input_ids"]
    target = tokenizer(f" {reference}{tokenizer.eos_token or ''}")["input_ids"]
    labels = torch.tensor([[-100] * len(start) + target])
    return model(torch.tensor([start + target]), labels=labels).loss * len(target), len(target)


@pytest.mark.parametrize("kind", DECODERS)
def test_text_equals_generates_for_any_batch_and_order(tiny_model, kind):
    expected = dict(zip(PROMPTS, generate_alone(tiny_model(kind), PROMPTS, 12), strict=True))
    assert len(set(expected.values())) > 5
    for batch_tokens in (1, 150, None):
        prompts = random.Random(batch_tokens or 0).sample(PROMPTS, len(PROMPTS))
        explainer = Explainer(tiny_model(kind), Compute(batch_tokens=batch_tokens), 12)
        texts = [result.explanation for result in explainer.explain(prompts)]
        assert texts == [expected[prompt] for prompt in prompts]


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_start_that_prompts_share_is_computed_once(tiny_model, monkeypatch, kind):
    endings = ["", "", " It", " The answer is tent, because", " The answer is a large dog, because"]
    starts = [" ".join(PROMPTS[:2]), " ".join(PROMPTS[2:4]), "A"]
    prompts = [start + ending for ending in endings for start in starts]
    references = [[SAMPLE[row]["references"][0]] for row in range(len(prompts))]
    alone = Explainer(tiny_model(kind), Compute(batch_tokens=1), 8).explain(prompts, references)
    expected = generate_alone(tiny_model(kind), prompts, 8)
    saved, fill = [], Cache.fill

    def recorded(cache, slot, filled, stored):
        saved.extend(stored)
        fill(cache, slot, filled, stored)

    monkeypatch.setattr(Cache, "fill", recorded)
    for batch_tokens in (400, None):
        saved.clear()
        explainer = Explainer(tiny_model(kind), Compute(batch_tokens=batch_tokens), 8)
        together = explainer.explain(prompts, references)
        assert [made.explanation for made in together] == expected
        assert [made.reference_logprob for made in together] == pytest.approx(
            [made.reference_logprob for made in alone], rel=1e-4
        )
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model(kind))
    assert sum(saved) > sum(map(len, tokenizer(prompts)["input_ids"])) / 3


def test_reading_tokens_back_now_and_then_as_on_a_gpu_changes_nothing(tiny_model):
    explainer = Explainer(tiny_model("gpt2"), Compute(batch_tokens=300), 12)
    expected = explainer.explain(PROMPTS)
    assert {result.finish_reason for result in expected} == {"stop", "length"}
    explainer._decoder._steps_between_reads = 5
    assert explainer.explain(PROMPTS) == expected


def test_rows_with_empty_prompts_each_have_their_references_scored(tiny_model):
    explainer = Explainer(tiny_model("gpt2"), Compute(), 4)
    references = [["It is cold."], ["Fish live in water."]]
    together = explainer.explain(["", ""], references)
    for made, texts in zip(together, references, strict=True):
        [alone] = explainer.explain([""], [texts])
        assert made.reference_logprob == pytest.approx(alone.reference_logprob, rel=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "openai-gpt", "gemma2"])
@pytest.mark.parametrize("batch_tokens", [1, 200, None])
def test_reference_likelihood_does_not_depend_on_the_batch(tiny_model, kind, batch_tokens):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model(kind))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model(kind))
    explainer = Explainer(tiny_model(kind), Compute(batch_tokens=batch_tokens), 4)
    results = explainer.explain(PROMPTS, REFERENCES)
    for prompt, references, result in zip(PROMPTS, REFERENCES, results, strict=True):
        parts = [plain_loss(model, tokenizer, prompt, text) for text in references]
        logprob = pytest.approx(-sum(loss.item() for loss, _ in parts), rel=1e-4)
        assert result.reference_logprob == (logprob if parts else None)
        assert result.reference_tokens == (sum(count for _, count in parts) or None)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("kind", ["gpt2", "qwen3", "openai-gpt"])
def test_references_change_no_text(tiny_model, kind, precision):
    explainer = Explainer(tiny_model(kind), Compute(precision=precision, batch_tokens=300), 12)
    texts = [
        [result.explanation for result in explainer.explain(PROMPTS, references)]
        for references in (None, REFERENCES, [["too long " * WINDOW]] * len(PROMPTS))
    ]
    assert texts[0] == texts[1] == texts[2]


def test_a_long_prompt_keeps_its_end(tiny_model):
    ending = SAMPLE[0]["context"] * 20
    explainer = Explainer(tiny_model("gpt2"), Compute(), 8)
    first, second = explainer.explain([f"One. {ending}", f"Another start. {ending}"])
    assert first.truncated
    assert first == second


def test_bf16_tells_apart_logits_near_minus_100():
    torch.manual_seed(0)
    weight, hidden = torch.randn(1000, 64) * 0.02 - 1.5, torch.randn(200, 64) + 1
    expected = (hidden.double() @ weight.double().T).argmax(1)
    assert ((hidden.bfloat16() @ weight.bfloat16().T).argmax(1) != expected).sum() > 100
    assert torch.equal(Vocabulary(weight, Compute(precision="bf16")).likeliest(hidden), expected)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "bloom"])
def test_only_the_explanation_and_its_end_are_learned(tiny_model, kind):
    pairs = [(row["context"], row["references"][0]) for row in SAMPLE[:6]]
    objective = ExplainerObjective(tiny_model(kind), Compute(), 0.0, 1024).train()
    loss = objective(objective.encode(pairs)).loss
    loss.backward()
    plain = transformers.AutoModelForCausalLM.from_pretrained(tiny_model(kind))
    expected = sum(plain_loss(plain, objective.tokenizer, *pair)[0] for pair in pairs)
    expected.backward()
    torch.testing.assert_close(loss, expected)
    for ours, theirs in zip(objective.model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-3, rtol=1e-3)


def test_attention_with_dropout_is_the_same_attention(tiny_model):
    pairs = [(row["context"], row["references"][0]) for row in SAMPLE[:6]]
    objective = ExplainerObjective(tiny_model("gpt2"), Compute(), 1e-9, 1024)
    examples = objective.encode(pairs)
    torch.testing.assert_close(objective.train()(examples).loss, objective.eval()(examples).loss)


def test_a_cpus_fused_attention_stays_in_fp32_under_mixed_precision():
    plan = Packed([[[1, 2, 3]], [[4, 5]]], "cpu", causal=True)
    query, key, value = torch.randn(3, 5, 2, 8, generator=torch.Generator().manual_seed(0))
    exact = plan.attend(None, query, key, value, 1, 0)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(plan.attend(None, query, key, value, 1, 0), exact)


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("branches", [[], [[6, 7], [8]]])
def test_attention_learns_in_bf16_what_it_does_in_fp32(causal, branches):
    plan = Packed([[[1, 2, 3], *branches], [[4, 5]]], "cpu", causal)
    shape = (4, plan.input_ids.size(1), 2, 8)
    states = torch.randn(shape, generator=torch.Generator().manual_seed(0))

    def gradient(dtype):
        inputs = states[:3].to(dtype, copy=True).requires_grad_()
        plan.attend(None, *inputs, 0.3, 0).backward(states[3].to(dtype))
        return inputs.grad.float()

    torch.testing.assert_close(gradient(torch.bfloat16), gradient(torch.float32), atol=0.05, rtol=0)


def test_a_model_without_an_end_token_gets_one(tiny_model):
    objective = ExplainerObjective(tiny_model("openai-gpt"), Compute(), None, 1024)
    [example] = objective.encode([("Why?", "Because.")])
    assert example.target[-1] == objective.model.generation_config.eos_token_id == 600
    assert objective([example]).loss.isfinite()


def test_text_that_spells_the_end_token_is_text(tiny_model):
    objective = ExplainerObjective(tiny_model("gpt2"), Compute(), None, 1024)
    [example] = objective.encode([("a<|endoftext|>", "b <|endoftext|> c")])
    assert objective.tokenizer.eos_token_id not in example.inputs
