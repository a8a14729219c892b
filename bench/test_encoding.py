"""From JPEG files to stored features, with the weights already loaded. The CPU's cases download them on first use."""

import subprocess
import sys
from dataclasses import replace

import pytest
import timm
import torch
from photo_files import SIZES, save_photos
from PIL import Image
from torch.nn import functional as F
from torch.utils.data import DataLoader

from ctx_bongard.models.mimic import Mimic
from ctx_bongard.trainers.settings import MimicSettings, paper_recipe
from ctx_bongard.trainers.sources.stored import StoredSource
from ctx_bongard.trainers.task import EpisodeTask
from ctx_core import Embedded, Runtime, fit, load_backbone
from ctx_core.datasets import Problem, Problems
from ctx_core.features.cache import CachedBackbone

pytestmark = pytest.mark.usefixtures("empty_store")

# In a process of its own, since ctx tunes the memory allocator of this one. Prints its best batch size's seconds.
PLAIN_LOOP = """
import sys, time, open_clip, torch
from PIL import Image
source, precision, out, *paths = sys.argv[1:]
model, transform = open_clip.create_model_from_pretrained("hf-hub:" + source)
model = model.eval().to(memory_format=torch.channels_last)
@torch.inference_mode()
def encode(paths):
    return model.encode_image(torch.stack([transform(Image.open(path)) for path in paths]))
def seconds(size, count):
    start = time.perf_counter()
    for first in range(0, count, size):
        encode(paths[first : first + size])
    return time.perf_counter() - start
torch.save(encode(paths[:4]), out)
with torch.autocast("cpu", enabled=precision == "bf16"):
    encode(paths[:4])
    print(seconds(min([4, 8, 16, 32], key=lambda size: seconds(size, 32)), len(paths)))
"""


@pytest.mark.parametrize(
    ("name", "size", "count"), [("siglip2-b16", "640px", 128), ("siglip2-b16", "12MP", 64), ("clip-rn50", "640px", 128)]
)
def test_encoding(compare, tmp_path, name, size, count):
    """The peer has no int16, so it then takes fp32."""
    images, runtime = save_photos(tmp_path / "photos", count + 16, SIZES[size]), Runtime.choose("cpu")
    encoder = CachedBackbone(backbone := load_backbone(name), runtime)
    encoder.encode(images[count:])
    arguments = backbone.source, runtime.precision, tmp_path / "fp32.pt", *(image.path for image in images[:count])
    plain = float(subprocess.check_output([sys.executable, "-c", PLAIN_LOOP, *arguments]))
    peer = {f"an open_clip loop, {'bf16' if runtime.precision == 'bf16' else 'fp32'}": plain}
    result = compare(lambda: encoder.encode(images[:count]), peer, items=count, slow=True)
    assert result.encoded == count and F.cosine_similarity(result.features[:4], torch.load(arguments[2])).min() > 0.99


@pytest.mark.parametrize(
    ("device", "size", "count"),
    [
        ("cpu", "640px", 64),
        pytest.param("cuda", "640px", 16384, marks=pytest.mark.gpu),
        pytest.param("cuda", "12MP", 2048, marks=pytest.mark.gpu),
    ],
)
def test_against_a_data_loader(compare, tmp_path, device, size, count):
    """SigLIP's ViT-B/16 with random weights, so that nothing is downloaded. Both sides start their workers."""
    model = timm.create_model(
        "vit_base_patch16_siglip_224", pretrained_cfg_overlay={"crop_mode": "squash", "crop_pct": 1.0}
    )
    timm.models.save_for_hf(model, tmp_path / "model", safe_serialization=True)
    images, runtime = save_photos(tmp_path / "photos", count + 64, SIZES[size]), Runtime.choose(device)
    encoder = CachedBackbone(load_backbone(f"timm:{tmp_path / 'model'}"), runtime)
    encoder.encode(images[count:])
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    model, batch = model.eval().to(device, runtime.dtype), 64 if device == "cuda" else 8

    def read(some):
        return torch.stack([transform(Image.open(image.path)) for image in some])

    @torch.inference_mode()
    def data_loader():
        workers = torch.get_num_threads()
        loader = DataLoader(images[:count], batch, num_workers=workers, collate_fn=read, pin_memory=device == "cuda")
        return torch.cat([model(x.to(device, non_blocking=True).to(runtime.dtype)) for x in loader]).cpu()

    inputs = read(images[:batch]).to(device, runtime.dtype)
    network = compare.time(torch.inference_mode()(lambda: model(inputs))) * count / batch
    peers = {"DataLoader": data_loader, "its network alone": network}
    assert compare(lambda: encoder.encode(images[:count]), peers, items=count, slow=True).encoded == count


def test_stored_views(compare, tmp_path):
    """A slice of the paper's HOI recipe with the same share of encoding, against new views at every step.

    The recipe draws 2,240,000 images over 10,000 steps from about 15,000 photos, so each photo 146 times. Here 42
    photos and 28 steps keep that share. Two steps with new views are timed, and scaled.
    """
    images = save_photos(tmp_path / "photos", 42, SIZES["640px"])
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
