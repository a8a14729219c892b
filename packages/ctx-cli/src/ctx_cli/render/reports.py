"""Shows a report in the ways that were asked for."""

from pathlib import Path
from typing import TYPE_CHECKING

from ctx_cli.render.status import note
from ctx_cli.render.text import show_json, show_skipped, table_text
from ctx_core import distributed

if TYPE_CHECKING:
    from ctx_core.results import Report


def show(report: "Report", as_json: bool, page: Path | None = None, title: str = "ctx", force: bool = False) -> None:
    """Prints a report, then writes it as HTML to `page`, if there is one."""
    if distributed.rank() > 0:
        return
    show_skipped(report.skipped)
    if as_json:
        show_json(report.to_json())
    elif report.tables:
        print("\n\n".join(map(table_text, report.tables)))
    if page:
        from ctx_cli.render.html import write_page

        write_page(page, title, report, force)
        note(f"Wrote {page}")
