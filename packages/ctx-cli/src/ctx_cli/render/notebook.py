"""What a notebook shows for a ranking. The core finds this through the entry-point group `ctxlearn.views`."""

from ctx_cli.render.html import rendered
from ctx_cli.render.predictions import contact_sheet, totals
from ctx_core.concepts import Ranking

PICTURED = 24


def ranking_html(ranking: Ranking) -> str:
    return rendered("cell.html", totals(ranking), contact_sheet(ranking, PICTURED))
