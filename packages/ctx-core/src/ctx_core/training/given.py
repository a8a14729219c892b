"""The images that a run is taken to have used when its trainer names none."""

from ctx_core.datasets import Dataset, Embedded
from ctx_core.features.digests import digest_files, digest_of
from ctx_core.features.encoder import _key
from ctx_core.features.store import FeatureStore


def trainable_digests(dataset: Dataset) -> set[bytes]:
    """Of every image outside the test splits, or of all if there is nothing else to train on."""
    if (rest := dataset.without_test()).images:
        dataset = rest
    if isinstance(dataset, Embedded):
        return set(dataset.digests)
    with FeatureStore() as store:
        files = digest_files([image.path for image in dataset.images], store)
    keys = (
        (file, _key(file, each)) for file, each in zip(files, dataset.images, strict=True) if isinstance(file, bytes)
    )
    return {file if key == file else digest_of(key) for file, key in keys}
