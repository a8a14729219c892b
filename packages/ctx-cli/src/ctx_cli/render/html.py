"""A report as one HTML page that needs no other file and runs no script. It is made for sharing."""

import base64
import functools
import io
import os
import re
from pathlib import Path

import jinja2
from PIL import Image, ImageDraw

from ctx_cli.render.status import printable
from ctx_cli.render.text import cell_text, numeric_columns
from ctx_core.images import ImageRef, Region, UnreadableImage, load_image
from ctx_core.results import Plot, Report
from ctx_core.storage.outputs import Output
from ctx_core.storage.places import Shortener, common_folder

THUMBNAIL = 200
OPENING = re.compile(  # of every page that any release has written
    rb'<!doctype html>\n<html lang="en">\n(<meta .*\n)+<title>[^<]*</title>\n<style>\n'
    rb"  body \{ font: 15px/1.45 system-ui, sans-serif; color: #1d2330; max-width: 74rem;"
)


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(OPENING.match(file.read(1 << 16)))


PAGE = Output("--report", "report", _is_ours)


def write_page(path: Path, title: str, report: Report, force: bool = False) -> None:
    page = rendered("page.html", title, report)
    with PAGE.writing(path, force) as partial:
        partial.write_bytes(page.encode())


def rendered(template: str, title: str, report: Report) -> str:
    files = [tile.image.path for gallery in report.galleries for tiles in gallery.groups.values() for tile in tiles]
    short = Shortener(os.getcwd(), common_folder(files + [entry.path for entry in report.skipped]))
    loader = jinja2.PackageLoader("ctx_cli.render", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        cell=cell_text,
        numeric=numeric_columns,
        plot=functools.partial(_plot, short=short),
        path=short.path,
        text=short.text,
        thumbnail=functools.cache(_thumbnail),
        name=os.path.basename,
    )
    return printable(environment.get_template(template).render(title=title, report=report))


def _plot(plot: Plot, short: Shortener) -> str:
    from ctx_cli.render.plots import plot_svg

    return _data_url("image/svg+xml", plot_svg(plot, short.text))


def _thumbnail(image: ImageRef, region: Region | None) -> str:
    try:
        picture = load_image(image, THUMBNAIL)
    except UnreadableImage:  # features may outlive their images
        return ""
    picture.thumbnail((THUMBNAIL, THUMBNAIL))
    if region:
        _mark(picture, region)
    picture.info.clear()  # the photo's own comments are not for sharing
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return _data_url("image/jpeg", jpeg.getvalue())


def _mark(picture: Image.Image, region: Region) -> None:
    """Yellow between two dark lines, which shows on any ground."""
    left, top, right, bottom = (share * (side - 1) for share, side in zip(region, picture.size * 2, strict=True))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((left, top, right, bottom), outline="black", width=5)
    draw.rectangle((left + 1, top + 1, max(right - 1, left + 1), max(bottom - 1, top + 1)), outline="gold", width=3)


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
