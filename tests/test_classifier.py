"""Both input layouts, against plain transformers."""

from unittest.mock import patch

import pytest
import torch
import transformers
from tiny import ENCODERS, SAMPLE, settings_for

from cage_ray.models.classifier import Classifier
from cage_ray.models.encoding import PairEncoder
from cage_ray.models.hardware import Compute
from cage_ray.models.loading import load_model, load_tokenizer, save
from cage_ray.models.objectives import ClassifierObjective
from cage_ray.models.questions import QuestionText
from cage_ray.stages import train_classifier
from cage_ray.stages.inputs import Inputs

QUESTIONS = [
    QuestionText([row["context"]], [*row["choices"], "none"][: 2 + row["row"] % 3], 1)
    for row in SAMPLE[:9]
]


def export(model, layout, folder):
    torch.manual_seed(0)
    objective = ClassifierObjective(model, Compute(), 1e-9, layout, 512)
    save(objective.model, objective.tokenizer, {}, folder)
    return objective


def assert_scores(folder, objective, layout, expected):
    for batch_tokens in (1, None):
        scores, _ = Classifier(folder, Compute(batch_tokens=batch_tokens), layout, 512).score(
            QUESTIONS
        )
        for row, logits in zip(scores, expected, strict=True):
            assert row == pytest.approx(logits.softmax(0).tolist(), abs=1e-4)
    loss = objective.train()(objective.encode(QUESTIONS)).loss
    torch.testing.assert_close(loss, -sum(logits.log_softmax(0)[1] for logits in expected))


@pytest.mark.parametrize("kind", ENCODERS)
def test_the_separate_layout_is_a_plain_multiple_choice_model(tiny_model, tmp_path, kind):
    objective = export(tiny_model(kind), "separate", tmp_path)
    plain = transformers.AutoModelForMultipleChoice.from_pretrained(tmp_path)
    expected = []
    for segments, options, _ in QUESTIONS:
        batch = objective.tokenizer(
            segments * len(options), options, padding=True, return_tensors="pt"
        )
        expected.append(plain(**{name: part[None] for name, part in batch.items()}).logits[0])
    assert_scores(tmp_path, objective, "separate", expected)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_the_shared_layout_equals_a_hand_made_mask(tiny_model, tmp_path, kind):
    objective = export(tiny_model(kind), "shared", tmp_path)
    plain = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path)
    expected = []
    for question in objective.encode(QUESTIONS):
        tokens, positions = list(question.stem), list(range(len(question.stem)))
        parts = [0] * len(tokens)
        for number, option in enumerate(question.options, start=1):
            tokens += option
            positions += range(len(question.stem), len(question.stem) + len(option))
            parts += [number] * len(option)
        mask = [[0.0 if 0 in (q, k) or q == k else -1e9 for k in parts] for q in parts]
        part = torch.tensor(parts)
        logits = plain(
            torch.tensor([tokens]),
            attention_mask=torch.tensor([[mask]]),
            position_ids=torch.tensor([positions]) + 2 * (kind == "roberta"),
            token_type_ids=(part[None] > 0).long() * (kind == "bert"),
        ).logits[0]
        margins = logits[:, 1] - logits[:, 0]
        expected.append(torch.stack([margins[part == n].mean() for n in part.unique()[1:]]))
    assert_scores(tmp_path, objective, "shared", expected)


def test_in_the_shared_layout_the_order_of_choices_cannot_matter(tiny_model, tmp_path):
    export(tiny_model("bert"), "shared", tmp_path)
    question = QUESTIONS[2]
    backwards = question._replace(options=question.options[::-1])
    (first, second), _ = Classifier(tmp_path, Compute(), "shared", 512).score([question, backwards])
    assert first == pytest.approx(second[::-1], abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "trained_as", "expected"),
    [("bert", None, "shared"), ("distilbert", None, "separate"), ("bert", "separate", "separate")],
)
def test_the_default_layout(tiny_model, tmp_path, kind, trained_as, expected):
    if trained_as:
        export(tiny_model(kind), trained_as, tmp_path)
    model = tmp_path if trained_as else tiny_model(kind)
    settings = settings_for("train-classifier", "sample:dev", model=model, out="unused")
    outline = train_classifier.check(settings, Inputs(settings).outline())
    assert outline.model.memory["layout"] == expected


def test_the_shared_layout_does_not_pass_for_multiple_choice(tiny_model, tmp_path):
    export(tiny_model("bert"), "shared", tmp_path)
    with pytest.raises(RuntimeError, match="mismatch"):
        transformers.AutoModelForMultipleChoice.from_pretrained(tmp_path)


@pytest.mark.parametrize(("kind", "layout"), [("bert", "shared"), ("distilbert", "separate")])
def test_bf16_is_close_to_fp32(tiny_model, tmp_path, kind, layout):
    export(tiny_model(kind), layout, tmp_path)
    exact, rough = (
        Classifier(tmp_path, Compute(precision=precision), layout, 512).score(QUESTIONS[:1])[0][0]
        for precision in ("fp32", "bf16")
    )
    assert rough != exact
    assert rough == pytest.approx(exact, abs=0.05)


def test_the_context_is_cut_before_a_choice_or_a_short_explanation(tiny_model):
    tokenizer = load_tokenizer(tiny_model("bert"))
    question = QuestionText(["long " * 99 + "end?", "Why"], ["a rather long choice", "b"])
    [encoded] = PairEncoder(tokenizer, 32, shared_stem=False).encode([question])
    assert encoded.truncated
    assert len(encoded.stem + encoded.options[0]) == 32
    assert tokenizer.decode(encoded.stem + encoded.options[0]).endswith(
        "end?[SEP]Why[SEP]a rather long choice[SEP]"
    )


def test_text_that_spells_a_separator_is_text(tiny_model):
    tokenizer = load_tokenizer(tiny_model("bert"))
    question = QuestionText(["a [SEP] b"], ["[SEP]", "[CLS]"])
    [encoded] = PairEncoder(tokenizer, 64, shared_stem=False).encode([question])
    for option in encoded.options:
        assert sum(token in tokenizer.all_special_ids for token in encoded.stem + option) == 3


@pytest.mark.parametrize(("kind", "head"), [("bert", "MultipleChoice"), ("llama", "CausalLM")])
def test_training_asks_the_hub_for_no_kernels(tiny_model, kind, head):
    # They are sought for the model's device, and none are listed for a CPU.
    with patch("transformers.modeling_utils.kernelize") as kernelize:
        load_model(tiny_model(kind), head).train().eval()
    kernelize.assert_not_called()
