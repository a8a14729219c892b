"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ctx_core
from ctx_core.errors import CtxError


def _html_path(path: Path | None) -> Path | None:
    """Checked before the work, so that a slip cannot replace a file of another kind."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise CtxError(f"--report {path} must end in .html.")
    return path


Data = Annotated[Path, Argument(metavar="DATA", help="A dataset's folder, or a feature file.", show_default=False)]
BackboneName = Annotated[
    str | None, Option("--backbone", metavar="NAME|RUN", help="The image encoder; see `ctx plugins`.")
]
Text = Annotated[str | None, Option("--text", metavar="WORDS", help='What to look for, such as "a dog on a sofa".')]
Positives = Annotated[list[Path] | None, Option("--pos", metavar="PATH...", help="Images and folders that show it.")]
Negatives = Annotated[list[Path] | None, Option("--neg", metavar="PATH...", help="Images and folders that do not.")]
Alone = Annotated[bool, Option("--alone", help="Score each image by the concept only, without the others as context.")]
DatasetName = Annotated[str | None, Option("--dataset", metavar="NAME", help="Overrides the recognised layout.")]
Crop = Annotated[bool, Option("--crop", help="Bongard-HOI: use the annotated boxes, not whole photos.")]
Annotations = Annotated[
    str, Option("--annotations", metavar="auto|full|clean", help="Bongard-HOI: which training annotations.")
]
DatasetOptions = Annotated[
    list[str] | None, Option("--dataset-option", metavar="NAME=VALUE", help="A setting of the dataset's own reader.")
]
Device = Annotated[str, Option("--device", metavar="auto|cpu|cuda", help="Where to compute.")]
Precision = Annotated[
    str, Option("--precision", metavar="auto|fp32|bf16|fp16|int16", help="Of encoders and Transformers.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option("--force", help="Replace an output file even if ctx did not write it.")]
ReportFile = Annotated[
    Path | None, Option("--report", metavar="FILE.html", callback=_html_path, help="Also write a self-contained page.")
]


def read_options(
    dataset: str | None, crop: bool, annotations: str, settings: list[str] | None
) -> "ctx_core.ReadOptions":
    pairs = (setting.partition("=") for setting in settings or [])
    return ctx_core.ReadOptions(dataset, crop, annotations, {name: value for name, _, value in pairs})


def class_paths(entries: list[str] | None, examples_needed: bool = True) -> dict[str, list[Path]]:
    """The paths of each `--class NAME=PATH`. Where no examples are needed, a name alone will do."""
    classes: dict[str, list[Path]] = {}
    for entry in entries or []:
        name, _, path = entry.partition("=")
        if examples_needed and not (name.strip() and path):
            raise CtxError(f"--class {entry} must be NAME=PATH, such as --class cats=photos/cats.")
        paths = classes.setdefault(name.strip(), [])
        if path:
            paths.append(Path(path).expanduser())  # a shell leaves a ~ after = alone
    return classes
