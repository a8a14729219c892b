"""From JPEG files to CLIP RN50 features, with the weights already loaded. Downloads them on first use."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from ctx_bongard.models.mimic import Mimic
from ctx_bongard.trainers.settings import MimicSettings, paper_recipe
from ctx_bongard.trainers.sources.stored import StoredSource
from ctx_bongard.trainers.task import EpisodeTask
from ctx_core import Embedded, Runtime, fit, load_backbone
from ctx_core.datasets import Problem, Problems
from ctx_core.features.cache import CachedBackbone
from ctx_core.images import find_images

# In a process of its own, since ctx tunes the memory allocator of this one.
PLAIN_LOOP = """
import sys, time, open_clip, torch
from PIL import Image
model, transform = open_clip.create_model_from_pretrained("hf-hub:timm/resnet50_clip.openai")
def encode(paths):
    with torch.inference_mode():
        return model.eval().encode_image(torch.stack([transform(Image.open(path)) for path in paths]))
paths = sys.argv[1:]
encode(paths[:2])
start = time.perf_counter()
for first in range(0, len(paths), 32):
    encode(paths[first : first + 32])
print(time.perf_counter() - start)
"""


def save_photos(folder, count, size):
    photos = load_sample_images().images
    for number in range(count):
        Image.fromarray(np.roll(photos[number % 2], 5 * number, 1)).resize(size).save(
            folder / f"{number}.jpg", quality=90
        )
    return list(find_images(folder))


@pytest.mark.parametrize(("size", "count"), [((640, 427), 96), ((4000, 3000), 32)], ids=["640px", "12MP"])
def test_encoding(compare, tmp_path, monkeypatch, size, count):
    monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / ".cache"))
    images = save_photos(tmp_path, count + 16, size)
    encoder = CachedBackbone(load_backbone("clip-rn50"), Runtime.choose("cpu"))
    encoder.encode(images[count:])
    plain = subprocess.check_output([sys.executable, "-c", PLAIN_LOOP, *(image.path for image in images[:count])])
    result = compare(lambda: encoder.encode(images[:count]), {"open_clip, fp32": float(plain)}, items=count, slow=True)
    assert result.encoded == count


def test_stored_views(compare, tmp_path, monkeypatch):
    """A slice of the paper's HOI recipe with the same share of encoding, against new views at every step.

    The recipe draws 2,240,000 images over 10,000 steps from about 15,000 photos, so each photo 146 times. Here 42
    photos and 28 steps keep that share. Two steps with new views are timed, and scaled.
    """
    monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / ".cache"))
    images = save_photos(tmp_path, 42, (640, 427))
    problems = [Problem("", list(range(i, i + 7)), list(range(i + 7, i + 14))) for i in range(0, 42, 14)]
    layout = Problems({"train": problems, "test": problems})
    dataset = Embedded(images, layout, features=torch.zeros(42, 1024), digests=[b""] * 42, backbone="clip-rn50")
    runtime, recipe = Runtime.choose("cpu"), MimicSettings(**paper_recipe("svm", "clip"))
    mimic = Mimic(recipe.architecture("svm", 1024))

    def train(augment, steps):
        settings = replace(recipe, augment=augment, steps=steps)
        source = StoredSource(dataset, settings, runtime)
        fit(EpisodeTask(source, source.encoder()[0], None, mimic, settings, runtime), settings, runtime)

    train("none", 2)
    views, _ = StoredSource(dataset, recipe, runtime).encoder()
    views(torch.zeros(16, 2, dtype=torch.long))  # loads the weights, which must not be scaled with the steps
    task = EpisodeTask(StoredSource(dataset, recipe, runtime), views, None, mimic, recipe, runtime)
    fresh = compare.time(lambda: fit(task, replace(recipe, steps=2), runtime), slow=True) * 14
    compare(lambda: train("stored", 28), {"new views at every step": fresh}, slow=True)
