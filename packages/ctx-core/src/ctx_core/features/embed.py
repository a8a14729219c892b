"""From a path to a dataset with features."""

import logging
from pathlib import Path

from ctx_core import distributed
from ctx_core.backbones import DEFAULT_BACKBONE, Backbone, BackboneId
from ctx_core.datasets import Classes, Dataset, Embedded, Problems, ReadOptions
from ctx_core.datasets.base import UnknownLayout
from ctx_core.datasets.feature_files import FEATURE_FILE, write_feature_file
from ctx_core.datasets.inputs import Data, as_dataset, listed
from ctx_core.errors import CtxError
from ctx_core.features.cache import CachedBackbone
from ctx_core.features.copies.grouping import originals
from ctx_core.images import images_in
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.resolve.models import load_backbone
from ctx_core.runtime import Runtime
from ctx_core.storage.outputs import check_apart

log = logging.getLogger(__name__)


def embed(
    data: Data,
    backbone: str | Path | Backbone | None = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    options: ReadOptions | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Embedded:
    """Encodes whatever of `data` is not in the store yet. With `out`, also writes a feature file.

    That replaces an older one, and with `force` any other file.
    """
    if out and Path(out).suffix.lower() != ".safetensors":
        raise CtxError(f"`out` {out} must end in .safetensors.")
    if out and distributed.rank() == 0:
        check_apart({"`out`": Path(out)}, [data, backbone])
        FEATURE_FILE.check(Path(out), force)
    dataset = _read_any(data, options)
    embedded = with_features(dataset, backbone or dataset.default_backbone, Runtime.choose(device, precision))
    if out and isinstance(embedded.layout, Classes) and len(embedded.layout.names) > 1:
        embedded.originals = originals(embedded)  # the file may outlive its pictures
    if out and distributed.rank() == 0:
        write_feature_file(Path(out), embedded, force)
    return embedded


def _read_any(data: Data, options: ReadOptions | None) -> Dataset:
    """A plain folder of images makes no episodes, but can be encoded: it is one class."""
    try:
        return as_dataset(data, options)
    except UnknownLayout:
        if not images_in(folder := Path(str(data))):
            raise
        return listed(folder, folder.resolve().name)


def with_features(dataset: Dataset, backbone: str | Path | Backbone | None, runtime: Runtime) -> Embedded:
    """The readable images of `dataset`, with their features. A dataset that has features keeps them."""
    if isinstance(dataset, Embedded):
        if backbone and dataset.fingerprint:
            check_fingerprint("The feature file", dataset.made_by, BackboneId.of(load_backbone(backbone)))
        return dataset
    backbone = load_backbone(backbone or DEFAULT_BACKBONE)
    result = CachedBackbone(backbone, runtime).encode(dataset.images)
    if not result.images:
        raise CtxError("No image could be read" + "".join(f", such as {p} ({r})" for p, r in result.skipped[:1]) + ".")
    kept = dataset.take(result.positions) if result.skipped else dataset
    if isinstance(dataset.layout, Problems) and isinstance(kept.layout, Problems):
        before, after = (sum(map(len, layout.splits.values())) for layout in (dataset.layout, kept.layout))
        if after < before:
            log.warning("%d of %d problems were left out because they have unreadable images.", before - after, before)
        kept.details = kept.details | {"lost_problems": before - after}
    return Embedded(
        kept.images,
        kept.layout,
        kept.skipped + list(dict.fromkeys(result.skipped)),
        kept.details,
        kept.facts,
        kept.published,
        features=result.features,
        digests=result.digests,
        backbone=backbone.name,
        fingerprint=backbone.fingerprint(),
        encoded=result.encoded,
        from_files=True,
    )
