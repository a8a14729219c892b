"""What an episodic trainer may see of a dataset."""

from dataclasses import dataclass
from pathlib import Path

import torch

from ctx_core.datasets import Embedded, Problems
from ctx_core.episodes.base import Episodes
from ctx_core.episodes.classes import (
    SHOTS,
    ClassSampler,
    declared_split,
    distinct_images,
    read_parents,
    split_classes,
    with_copies,
)
from ctx_core.episodes.problems import ProblemSampler, problem_episodes
from ctx_core.errors import CtxError

VALIDATION_EPISODES = 400


@dataclass
class TrainingSet:
    """What an episodic trainer may see of a dataset."""

    sampler: ClassSampler | ProblemSampler
    rows: list[int]  # those that the sampler draws
    concepts: list[list[int]]  # the rows of each class, or of each problem's positive side
    validation: dict[str, Episodes]
    used: set[bytes]  # the digests of both

    @classmethod
    def of(cls, dataset: Embedded, hierarchy: Path | None = None) -> "TrainingSet":
        """Near copies count as one image, and all of them as used."""
        sampler: ClassSampler | ProblemSampler
        if isinstance(layout := dataset.layout, Problems):
            if not layout.with_role("train") or not layout.with_role("test"):
                raise CtxError(
                    "Training needs train and test problems, and this dataset lacks one. It can still be evaluated on."
                )
            if hierarchy:
                raise CtxError("`hierarchy` applies to labelled images, and this dataset has fixed problems.")
            sampler = ProblemSampler(layout.splits["train"])
            rows, concepts = sampler.images.unique().tolist(), sampler.images[:, 0].tolist()
            validation = {split: problem_episodes(problems) for split, problems in layout.with_role("val").items()}
            checked = [i for each in layout.with_role("val").values() for p in each for i in p.positives + p.negatives]
        else:
            members, parents = distinct_images(dataset)[0], read_parents(hierarchy, layout.names)
            split = declared_split(members, layout.splits) or split_classes(members)
            for name in (name for name, own in split.train.items() if len(own) <= SHOTS):
                count = len(split.train[name])
                raise CtxError(f"The class {name} has {count} distinct training images; an episode needs {SHOTS + 1}.")
            if not split.test:
                raise CtxError("Every test image is also in another split, so none is left to test on. Add new ones.")
            sampler, validation, checked = ClassSampler(split.train, parents), {}, []
            rows, concepts = sampler.rows.tolist(), list(split.train.values())
            enough = {name: own for name, own in split.validation.items() if len(own) > SHOTS}
            if len({parents[name] if parents else "" for name in enough}) < len(enough):  # some class has a sibling
                validator = ClassSampler(enough, parents)
                validation["seen"] = validator.episodes(VALIDATION_EPISODES, (SHOTS, SHOTS), torch.Generator())
                checked = validator.rows.tolist()
        return cls(
            sampler, rows, concepts, validation, {dataset.digests[row] for row in with_copies(dataset, rows + checked)}
        )
