"""How well near copies are told from look-alikes: python bench/measure_copies.py [--backbone NAME] CLASS_FOLDERS...

Each trial deals 12 images of one class to two sides blindly, and gives each image two edited copies.
"""

import argparse
import io
import random
import tempfile
from pathlib import Path

from PIL import Image, ImageEnhance, ImageOps

import ctx_core
from ctx_core.features.copies.grouping import originals


def cropped(image, rng):
    share = rng.uniform(0.75, 0.95)
    left, top = (rng.uniform(0, 1 - share) * side for side in image.size)
    return image.crop((left, top, left + share * image.width, top + share * image.height))


def resaved(image, rng):
    image.save(file := io.BytesIO(), "JPEG", quality=rng.randint(40, 90))
    return Image.open(file)


EDITS = [
    lambda image, rng: ImageOps.mirror(image),
    lambda image, rng: image.rotate(rng.choice([90, 180, 270]), expand=True),
    lambda image, rng: image.rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR),
    lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.7, 1.3)),
    cropped,
    resaved,
]


def trial(paths, backbone, rng):
    """The share of the copies that joined their original, and whether the meaningless concept was called reliable."""
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(rng.sample(paths, 12)):
            (side := Path(folder, "ab"[number % 2])).mkdir(exist_ok=True)
            (image := Image.open(path).convert("RGB")).save(side / f"{number}-original.png")
            for copy, edit in enumerate(rng.sample(EDITS, 2)):
                edit(image, rng).save(side / f"{number}-{copy}.png")
        concept = ctx_core.learn(Path(folder, "a"), Path(folder, "b"), backbone=backbone)
    groups = [{Path(path).stem for path in group} for group in concept.review.duplicates]
    joined = [name for group in groups for name in group if f"{name.partition('-')[0]}-original" in group - {name}]
    return len(joined) / 24, concept.reliable


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="+")
    parser.add_argument("--backbone")
    parser.add_argument("--trials", type=int, default=5)
    arguments, rng = parser.parse_args(), random.Random(1)
    for path in arguments.data:
        data = ctx_core.embed(path, arguments.backbone)
        results = []
        for label in rng.choices(data.layout.labels, k=arguments.trials):
            paths = [image.path for image, own in zip(data.images, data.layout.labels, strict=True) if own == label]
            results.append(trial(paths, arguments.backbone, rng))
        found, reliable = map(sum, zip(*results, strict=True))
        merged = len(set(data.digests)) - len(set(originals(data)))
        print(
            f"{path}: {found / len(results):.0%} of copies found; reliable {reliable} of {len(results)}; "
            f"{merged} of its own {len(data.images)} images merged"
        )


if __name__ == "__main__":
    main()
