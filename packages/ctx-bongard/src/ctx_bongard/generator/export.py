"""Writes generated problems in the layout of Bongard-LOGO."""

import json
import os
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from ctx_bongard.generator.canvas import OFFICIAL_SIZE, render
from ctx_bongard.generator.generator import ProblemGenerator, split_sizes
from ctx_bongard.generator.problem import DrawnProblem
from ctx_bongard.generator.shapes import read_shapes
from ctx_core import CtxError, progress

NAME = "ShapeBongard_V2"
SIZES = range(32, 2049)
CHUNK = 64


def generate(
    out: str | Path,
    *,
    problems: int | None = None,
    splits: list[str] | None = None,
    shapes: str | Path | None = None,
    size: int = OFFICIAL_SIZE,
    seed: int = 0,
) -> dict[str, list[str]]:
    """Writes `out/ShapeBongard_V2`, whole or not at all, and returns each split's problem ids.

    `problems` is the number in each split, by default the official one. `shapes` is a folder of the publishers' tables.
    """
    root = Path(out) / NAME
    counts = split_sizes(splits, problems)
    if size not in SIZES:
        raise CtxError(f"`size` must be from {SIZES[0]} to {SIZES[-1]} pixels, not {size}.")
    if os.path.lexists(root):
        raise CtxError(f"{root} exists already. Remove it, or choose another folder.")
    generator = ProblemGenerator(read_shapes(Path(shapes)) if shapes else None, seed)
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent, prefix=".partial") as scratch:
            ids = _write_splits(Path(scratch) / NAME, generator, counts, size)
            (Path(scratch) / NAME / f"{NAME}_split.json").write_text(json.dumps(ids, indent=1))
            (Path(scratch) / NAME).rename(root)
    except OSError as error:
        raise CtxError(f"Cannot write {root}: {error.strerror}. Choose another folder.") from error
    return ids


def _write_splits(root: Path, generator: ProblemGenerator, counts: dict[str, int], size: int) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {split: [] for split in counts}
    seen: Counter[str] = Counter()

    def write(name: str, problem: DrawnProblem) -> None:
        for label, pictures in (("1", problem.positives), ("0", problem.negatives)):
            folder = root / problem.family / "images" / name / label
            folder.mkdir(parents=True)
            for number, picture in enumerate(pictures):
                (folder / f"{number}.png").write_bytes(cv2.imencode(".png", render(picture.marks, size))[1].tobytes())

    with (
        progress.track("Drawing problems", sum(counts.values())) as advance,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        for split, count in counts.items():
            for first in range(0, count, CHUNK):
                chunk = [generator.problem(split, index) for index in range(first, min(first + CHUNK, count))]
                for problem in chunk:
                    stem = re.sub(r"[^a-z0-9_-]", "_", f"{problem.family}_{problem.concept}".lower())[:150]
                    ids[split].append(f"{stem}_{seen[stem]:04}")
                    seen[stem] += 1
                for _ in pool.map(write, ids[split][first:], chunk):
                    advance(1)
    return ids
