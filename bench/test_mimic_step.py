"""Training SVM-Mimic at the paper's size: 1,024 channels, six blocks, 16 episodes a step, dropout and noise."""

import itertools

import numpy as np
import pytest
import torch
from sklearn.svm import SVC
from torch import nn
from torch.nn import functional as F

import ctx_core
from ctx_bongard.models.mimic import Mimic
from ctx_bongard.trainers.settings import MimicSettings, paper_recipe
from ctx_bongard.trainers.sources.stored import StoredSource
from ctx_bongard.trainers.task import EpisodeTask
from ctx_core import Runtime
from ctx_core.training.graphs import GraphedStep
from ctx_core.training.loop import step_seed, stepper

WIDTH, BATCH, STEPS = 1024, 16, 10  # ten steps keep each number of supports twice, for ours and the peer alike


@pytest.fixture
def feature_file(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(2000) % 20
    features = 0.2 * rng.normal(size=(20, WIDTH))[labels] + rng.normal(size=(2000, WIDTH))
    np.savez(tmp_path / "features.npz", features=features.astype(np.float32), labels=labels)
    return tmp_path / "features.npz"


class PlainMimic(nn.Module):
    def __init__(self):
        super().__init__()
        self.learned = nn.Parameter(0.02 * torch.randn(3, WIDTH))
        self.qkv = nn.ModuleList(nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 1536, False)) for _ in range(6))
        self.out = nn.ModuleList(nn.Linear(512, WIDTH, False) for _ in range(6))
        self.mlp = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))
            for _ in range(6)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH + 1))

    def forward(self, sides):
        x = torch.cat([(sides + self.learned[:2, None]).flatten(1, 2), self.learned[2].expand(BATCH, 1, -1)], 1)
        for qkv, out, mlp in zip(self.qkv, self.out, self.mlp, strict=True):
            heads = qkv(x).unflatten(-1, (3, 8, 64)).permute(2, 0, 3, 1, 4)
            x = x + out(F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
            x = x + mlp(x)
        return self.head(x[:, -1])


def plain_steps(runtime):
    """At our precision (fp32 for int16), with a fused optimiser and no teacher to fit; on a GPU, as CUDA graphs."""
    device, on_gpu = runtime.device, runtime.device.type == "cuda"
    model, sides = PlainMimic().to(device), torch.randn(BATCH, 2, 6, WIDTH, device=device)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True, capturable=on_gpu)
    target = torch.randn(BATCH, WIDTH + 1, device=device)

    def update(step):
        optimizer.zero_grad()
        with torch.autocast(
            device.type, enabled=runtime.precision == "bf16", dtype=torch.bfloat16, cache_enabled=False
        ):
            rule = model(sides[:, :, : 2 + step % 5])
        (loss := (1 - F.cosine_similarity(rule.float(), target)).mean()).backward()
        optimizer.step()
        return loss.detach()

    by_count = [GraphedStep(update) if on_gpu else update for _ in range(5)]
    for step in range(20 * on_gpu):
        by_count[step % 5](step)
    return lambda: [by_count[step % 5](step) for step in range(STEPS)]


def first_try():
    """In fp32, with torch's default optimiser and a scikit-learn teacher for each episode."""
    model, sides = PlainMimic(), torch.randn(BATCH, 2, 7, WIDTH)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5)

    def update(step):
        teachers = [SVC(kernel="linear").fit(x, [1] * 7 + [0] * 7) for x in sides.flatten(1, 2).numpy()]
        target = torch.tensor(np.array([np.append(each.coef_, each.intercept_) for each in teachers])).float()
        optimizer.zero_grad()
        (1 - F.cosine_similarity(model(sides[:, :, : 2 + step % 5]), target)).mean().backward()
        optimizer.step()

    return lambda: list(map(update, range(STEPS)))


def steps_that_keep_each_count(task, seed):
    """Steps are seeded by number, so pick some whose dropout matches the peer's."""
    by_count = {}
    for step in range(200):
        torch.manual_seed(step_seed(seed, step))
        by_count.setdefault(int((task.source.batch(step)[-1][0, 0] >= 0).sum()), step)
    return list(itertools.islice(itertools.cycle(by_count.values()), STEPS))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_mimic_steps(compare, feature_file, device):
    dataset, runtime = ctx_core.read_dataset(feature_file), Runtime.choose(device)
    settings = MimicSettings(**paper_recipe("svm", "clip") | {"augment": "none"})
    mimic = Mimic(settings.architecture("svm", WIDTH))
    source = StoredSource(dataset, settings, runtime)
    task = EpisodeTask(source, source.encoder()[0], None, mimic, settings, runtime).to(device)
    numbers = steps_that_keep_each_count(task, settings.seed)
    take_step = stepper(task, task.optimizer(settings), settings, runtime)
    peer = {"plain torch, no teacher": plain_steps(runtime)}
    if device == "cpu":
        peer["fp32, unfused, a scikit-learn loop"] = first_try()
    compare(lambda: [take_step(number) for number in numbers], peer, items=STEPS)


@pytest.mark.gpu
def test_the_papers_10000_steps(compare, feature_file, tmp_path):
    """All of `train`: set-up, steps, validation, logs, saving and the final table."""
    options = {"preset": "paper", "augment": "none", "device": "cuda", "out": tmp_path / "run"}
    compare(lambda: ctx_core.train("svm_mimic", feature_file, **options), items=10_000, slow=True)
