"""The problems that rule induction is fitted and measured on, as features [problems, panels, channels]."""

import itertools
from pathlib import Path
from random import Random
from unittest import mock

import torch

import ctx_core
from ctx_bongard import render
from ctx_bongard.generator import scenes

TUNED = ("count", "fill", "kind", "tilt", "place", "even")  # factors of scenes
HELD_OUT = ("size", "group", "stretch", "layout", "alike")
SHOWN, FRESH = 6, 10  # panels a side of a scene: those that state the problem, and those that test a rule


def classic(data: Path, parity: int) -> ctx_core.Dataset:
    """Bongard-Classic's odd problems for 1, and its even ones for 0."""
    dataset = ctx_core.read_dataset(data / "classic")
    problems = [each for each in dataset.layout.splits["test"] if int(each.name[1:]) % 2 == parity]
    return dataset.take([row for each in problems for row in each.positives + each.negatives])


def embedded(problems, backbone="geometry", size=256) -> torch.Tensor:
    """Of generated problems, with the positives first."""
    pictures = (render(each.marks, size) for problem in problems for each in problem.positives + problem.negatives)
    return ctx_core.embed(pictures, backbone).features.unflatten(0, (len(problems), -1))


def scene_problems(factors: tuple[str, ...], count: int) -> list:
    drawn = (scenes.scene_problem(Random(f"rules/{index}")) for index in itertools.count())
    with mock.patch.object(scenes, "SIDE", SHOWN + FRESH):
        return list(itertools.islice((each for each in drawn if each.concept.startswith(factors)), count))


def every_query(features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Support, labels and query of the 36 episodes of one problem [12, D]. Its first query is positive."""
    pairs = torch.cartesian_prod(torch.arange(6), torch.arange(6, 12))
    rest = torch.ones(36, 12).scatter(1, pairs, 0).nonzero()[:, 1].view(36, 10)
    return features[rest], (rest < 6).long(), features[pairs]


def shown(features: torch.Tensor) -> torch.Tensor:
    """The twelve panels that state each scene problem."""
    return features.unflatten(1, (2, -1))[:, :, :SHOWN].flatten(1, 2)
