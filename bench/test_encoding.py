"""From JPEG files to CLIP RN50 features, with the weights already loaded. Downloads them on first use."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from ctx_core import Runtime, load_backbone
from ctx_core.features.encoder import Encoder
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


@pytest.mark.parametrize(("size", "count"), [((640, 427), 96), ((4000, 3000), 32)], ids=["640px", "12MP"])
def test_encoding(compare, tmp_path, monkeypatch, size, count):
    monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / ".cache"))
    photos, rng = load_sample_images().images, np.random.default_rng(0)
    for number in range(count + 16):
        Image.fromarray(np.roll(photos[number % 2], number, 1)[rng.integers(50) :]).resize(size).save(
            tmp_path / f"{number}.jpg", quality=90
        )
    images = list(find_images(tmp_path))
    encoder = Encoder(load_backbone("clip-rn50"), Runtime.choose("cpu"))
    encoder.encode(images[count:])
    plain = subprocess.check_output([sys.executable, "-c", PLAIN_LOOP, *(image.path for image in images[:count])])
    result = compare(lambda: encoder.encode(images[:count]), {"open_clip, fp32": float(plain)}, items=count, slow=True)
    assert result.encoded == count
