import tracemalloc

import numpy as np
import pytest
import torch

from ctx_core import read_dataset
from ctx_core.datasets import npz


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "C"), (">f2", "F"), ("i1", "F")])
def test_features_are_held_once(tmp_path, monkeypatch, save, dtype, order):
    monkeypatch.setattr(npz, "BLOCK", 10_000)
    features = np.asarray(np.arange(5000 * 400).reshape(5000, 400) % 101, dtype, order)
    save(tmp_path / "f.npz", features=features, labels=np.arange(5000) % 2)
    read_dataset(tmp_path / "f.npz")  # imports are not counted
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        dataset = read_dataset(tmp_path / "f.npz")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert np.array_equal(dataset.features, features) and peak < 1.3 * 4 * features.size
    assert max(event.cpu_memory_usage for event in profile.events()) < 0.3 * 4 * features.size
