"""cage_ray's side of each comparison. Training goes through Ray Train and DeepSpeed."""

import json
import tempfile
from pathlib import Path

import torch
from peers import serve, timed

from cage_ray.models.classifier import Classifier
from cage_ray.models.explainer import Explainer
from cage_ray.models.hardware import Compute
from cage_ray.models.loading import save
from cage_ray.models.objectives import ClassifierObjective
from cage_ray.models.perplexity import CausalPerplexity, MaskedPerplexity
from cage_ray.models.questions import QuestionText
from cage_ray.runtime.cluster import disconnect
from cage_ray.stages.execution import run_stage
from cage_ray.stages.settings import TrainClassifier, TrainExplainer


def generate(model, prompts, max_new_tokens, precision):
    explainer = Explainer(Path(model), Compute(precision=precision), max_new_tokens)
    return timed(lambda texts: [row.explanation for row in explainer.explain(texts)], prompts)


def _pick(scorer, rows):
    def work(items):
        questions = [
            QuestionText(
                [row["context"]], [f"{row['lead_in']} {c}".lstrip() for c in row["choices"]]
            )
            for row in items
        ]
        return [scores.index(max(scores)) for scores in scorer.score(questions)[0]]

    return timed(work, rows)


def export_classifier(model, layout, folder):
    """With an untrained head, which is as fast as a trained one."""
    torch.manual_seed(0)
    objective = ClassifierObjective(Path(model), Compute(), None, layout, 512)
    save(objective.model, objective.tokenizer, {}, Path(folder))


def predict(model, rows, precision, layout):
    return _pick(Classifier(Path(model), Compute(precision=precision), layout, 512), rows)


def perplexity(model, rows, precision, masked):
    scorer = MaskedPerplexity if masked else CausalPerplexity
    return _pick(scorer(Path(model), Compute(precision=precision), 512), rows)


def _train(stage, rows, **settings):
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "rows.jsonl"
        data.write_text("".join(json.dumps(row) + "\n" for row in rows))
        manifest = run_stage(stage(data=str(data), out=f"{folder}/out", epochs=1, **settings))
        disconnect()
    return {"seconds": manifest.results["loop_seconds"], "answers": None}


def train_classifier(**settings):
    return _train(TrainClassifier, **settings)


def train_explainer(**settings):
    return _train(TrainExplainer, prompt="{prompt}", **settings)


if __name__ == "__main__":
    serve(globals())
