"""What the stored things in the working folder answer, through the names that the released docs show."""

from pathlib import Path

import torch

import ctx_core

EXACT = {"device": "cpu", "precision": "fp32"}


def answers(name):
    if name.endswith(".safetensors"):
        return [row.accuracy for row in ctx_core.evaluate(name, ["svm", "prototype"], **EXACT).rows]
    if name.endswith(".ctx") or ctx_core.load_run(name).labeller:
        ranking = sorted(ctx_core.predict(name, "pictures", alone=True, **EXACT))
        return [part for found in ranking for part in (found.label, found.probability, found.unfamiliar)]
    model = ctx_core.load_run(name, **EXACT)
    features = ctx_core.embed("pictures", model.backbone, **EXACT).features[None]
    if model.classifier is None:
        return features[0, :, 0].tolist()
    return model.classifier(features[:, :4], torch.tensor([[1, 1, 0, 0]]), features[:, 4:])[0].tolist()


def stored_things():
    return sorted(path.name for path in Path().iterdir() if path.name not in ("pictures", "answers.json"))
