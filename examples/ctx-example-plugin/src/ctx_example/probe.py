"""A trainer. The shared loop gives it a schedule, logs, checkpoints, `--resume` and `torchrun`."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ctx_core import Classes, CtxError, Job, LoopSettings, Model, Report, Run, Runtime, Task, Trainer, fit, setting
from ctx_core.features import originals, with_features
from ctx_core.results import Table


@dataclass
class ProbeSettings(LoopSettings):
    smoothing: float = setting(0.1, "Label smoothing.", minimum=0, maximum=1)


class ProbeTask(Task):
    def __init__(self, features: Tensor, labels: Tensor, classes: int, smoothing: float) -> None:
        super().__init__()
        self.features, self.labels, self.smoothing = features, labels, smoothing
        self.linear = nn.Linear(features.shape[1], classes)

    def batch(self, step: int) -> tuple[Tensor, ...]:
        rows = torch.randint(len(self.labels), (64,))
        return self.features[rows], self.labels[rows]

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.linear(features), labels, label_smoothing=self.smoothing)


@dataclass
class Probe:
    classes: list[str]
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return (features.cpu() @ self.weight.T + self.bias).softmax(-1)


class ProbeTrainer(Trainer[ProbeSettings]):
    settings = ProbeSettings

    def train(self, job: Job[ProbeSettings]) -> Report:
        data = with_features(job.dataset(), job.backbone, job.runtime)
        if not isinstance(data.layout, Classes):
            raise CtxError("The probe needs labelled images, not Bongard problems.")
        labels, names = torch.tensor(data.layout.labels), data.layout.names
        held_out = torch.tensor([digest[0] < 64 for digest in originals(data)])  # a quarter, with their copies

        job.run.record_used(digest for digest, spared in zip(data.digests, held_out, strict=True) if not spared)
        task = ProbeTask(data.features[~held_out], labels[~held_out], len(names), job.settings.smoothing)
        fit(task, job.settings, job.runtime, job.run)
        weights = task.linear.cpu().state_dict()
        job.run.save_model(weights, {"classes": names, "backbone": data.backbone, "fingerprint": data.fingerprint})

        correct = Probe(names, **weights)(data.features[held_out]).argmax(1) == labels[held_out]
        accuracy = 100 * correct.float().mean().item()
        return Report({"accuracy": accuracy}, [Table("Held out", ["accuracy"], [[accuracy]])], skipped=data.skipped)

    def load(self, run: Run, runtime: Runtime) -> Model:
        weights, info = run.read_model()
        backbone = run.frozen_backbone(info["backbone"], info["fingerprint"])
        return Model(backbone, labeller=Probe(info["classes"], **weights))
