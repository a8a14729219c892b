"""ctx embed"""

from pathlib import Path
from typing import Annotated

from typer import Option

import ctx_core
from ctx_cli.options import (
    Annotations,
    BackboneName,
    Crop,
    Data,
    DatasetName,
    DatasetOptions,
    Device,
    Force,
    Json,
    Precision,
    read_options,
)
from ctx_cli.render.reports import show


def command(
    data: Data,
    backbone: BackboneName = None,
    out: Annotated[Path | None, Option(metavar="FILE.safetensors", help="Also write a feature file.")] = None,
    force: Force = False,
    dataset: DatasetName = None,
    crop: Crop = False,
    annotations: Annotations = "auto",
    dataset_option: DatasetOptions = None,
    device: Device = "auto",
    precision: Precision = "auto",
    json: Json = False,
) -> None:
    """Encode a dataset's images into the feature store."""
    from ctx_core.results import Report, Table

    options = read_options(dataset, crop, annotations, dataset_option)
    embedded = ctx_core.embed(data, backbone, out=out, force=force, options=options, device=device, precision=precision)
    images, channels = embedded.features.shape
    counts = {"images": images, "encoded": embedded.encoded, "cached": images - embedded.encoded}
    table = Table("", [*counts, "skipped", "channels"], [[*counts.values(), len(embedded.skipped), channels]])
    summary = {**counts, "channels": channels, "backbone": embedded.backbone, **embedded.details}
    show(Report(summary, [table], skipped=embedded.skipped), json)
