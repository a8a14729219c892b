"""Sends the matches where `predict` can send them."""

import os
from pathlib import Path
from typing import Any

from ctx_cli.ranking_flags import STREAM, Outputs
from ctx_core.errors import CtxError, unknown_name
from ctx_core.labelling import Session

PLACES = ("copy_to", "link_to", "csv", "report")


def export(session: Session, kind: str, target: str) -> list[str]:
    """`kind` is one of `predict`'s outputs, and `target` its path or keyword. Returns what to tell the user."""
    if kind not in (*PLACES, "keyword"):
        raise unknown_name("export", kind, [*PLACES, "keyword"])
    if kind == "keyword":
        outputs = Outputs(xmp=True, keyword=target.strip() or None)
    elif (path := target.strip()) in ("", STREAM) or "\0" in path:
        raise CtxError("Say where the matches should go.")
    else:
        places: dict[str, Any] = {kind: Path(os.path.expanduser(path))}
        outputs = Outputs(**places)
    outputs.check([session.path, session.labels_path, *session.folders])
    ranking = session.ranking()
    done = list(outputs.write_files(ranking, "label", session.path.stem))
    if ranking.skipped:
        done.append("{:,} left out, such as {} ({})".format(len(ranking.skipped), *ranking.skipped[0]))
    return done
