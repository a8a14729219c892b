"""A report as one HTML page that needs no other file and runs no script."""

import base64
import functools
import io
import os
from pathlib import Path

import jinja2

from ctx_cli.render.status import printable
from ctx_cli.render.text import cell_text, numeric_columns
from ctx_core import storage
from ctx_core.images import ImageRef, UnreadableImage, load_image
from ctx_core.results import Plot, Report

THUMBNAIL = 200


def write_page(path: Path, title: str, report: Report) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ctx_cli.render", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        cell=cell_text,
        numeric=numeric_columns,
        plot=_plot,
        thumbnail=functools.cache(_thumbnail),
        name=os.path.basename,
    )
    page = environment.get_template("page.html").render(title=title, report=report)
    storage.write_bytes(path, printable(page).encode())


def _plot(plot: Plot) -> str:
    from ctx_cli.render.plots import plot_svg

    return _data_url("image/svg+xml", plot_svg(plot))


def _thumbnail(image: ImageRef) -> str:
    try:
        picture = load_image(image, THUMBNAIL)
    except UnreadableImage:  # features may outlive their images
        return ""
    picture.thumbnail((THUMBNAIL, THUMBNAIL))
    picture.info.clear()  # the photo's own comments are not for sharing
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return _data_url("image/jpeg", jpeg.getvalue())


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
