"""Encodes the user's examples, and finds the ones that repeat."""

from collections import defaultdict

import torch

from ctx_core.backbones import Backbone
from ctx_core.concepts.examples import Examples
from ctx_core.concepts.listing import Listing
from ctx_core.concepts.review import Review
from ctx_core.datasets.base import Classes, Embedded
from ctx_core.errors import CtxError
from ctx_core.features.cache import CachedBackbone
from ctx_core.features.copies.grouping import copies_across, group_copies
from ctx_core.features.embed import with_features
from ctx_core.regions import Features
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import rows_by


def encode_examples(
    listing: Listing, asked: bool, backbone: Backbone | None, runtime: Runtime
) -> tuple[Examples, Review]:
    """`asked` holds for the images of which the listing does not say."""
    dataset = listing.dataset
    encoded = with_features(dataset, backbone, runtime)
    assert isinstance(dataset.layout, Classes) and isinstance(encoded.layout, Classes)
    labels, paths = encoded.layout.labels, [image.path for image in encoded.images]
    copies = rows_by(encoded.digests)
    torn = [rows for rows in copies.values() if labels[rows[0]] != labels[rows[-1]]]
    kept = [rows for rows in copies.values() if labels[rows[0]] == labels[rows[-1]]]
    kept.sort(key=lambda rows: (labels[rows[0]], encoded.digests[rows[0]]))
    firsts = [rows[0] for rows in kept]
    for label, argument in listing.arguments.items():
        if label not in labels:
            lost = dataset.images[dataset.layout.labels.index(label)].path
            path, reason = next(entry for entry in encoded.skipped if entry.path == lost)
            raise CtxError(f"No image of {argument} could be read, such as {path} ({reason}). Give it others.")
        if label not in {labels[row] for row in firsts}:
            path = paths[labels.index(label)]
            raise CtxError(
                f"Every image of {argument}, such as {path}, is also on another side. Keep each on one side."
            )

    features, classes = encoded.features[firsts], torch.tensor(labels)[firsts]
    images, digests = [encoded.images[row] for row in firsts], [encoded.digests[row] for row in firsts]
    regions = None
    if backbone and backbone.region_layout() and not isinstance(dataset, Embedded):
        again = CachedBackbone(backbone, runtime).encode(images, regions=True)
        regions = again.regions if again.digests == digests else None
    groups = group_copies(features, classes, digests, images if encoded.from_files else [])
    crossing = copies_across(features, classes, images) if encoded.from_files and len(listing.arguments) > 1 else []
    repeated: dict[int, list[str]] = defaultdict(list)
    for group, rows in zip(groups.tolist(), kept, strict=True):
        repeated[group] += [paths[row] for row in rows]
    were_asked = torch.tensor([all(listing.asked.get(paths[row], asked) for row in rows) for rows in kept])
    return Examples(Features(features, regions), classes, digests, were_asked, groups), Review(
        paths={encoded.digests[row]: paths[row] for row in firsts},
        duplicates=sorted(sorted(names) for names in repeated.values() if len(names) > 1),
        both_sides=[[paths[row] for row in rows] for rows in torn],
        lookalikes=[[paths[firsts[row]] for row in pair] for pair in crossing],
        skipped=encoded.skipped,
    )
