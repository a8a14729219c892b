"""A session as the JSON that the page draws."""

import os
import shlex
from typing import Any

from ctx_cli.messages import with_flags
from ctx_cli.render.status import printable
from ctx_core.labelling import Photo, Session

LISTED = 50  # suspects, and files that were skipped
PAGE = 120  # photos of a list that are sent at a time


def state_of(session: Session) -> dict[str, Any]:
    version = session.version  # read first, so that a change meanwhile is fetched again
    standing, skipped = session.standing(), session.skipped
    threshold = ["--threshold", f"{standing.threshold:.6g}"] if standing.moved else []
    library = session.folders if len(session.folders) <= 3 else ["PATH"]
    return {
        **pulse_of(session),
        **standing._asdict(),
        "version": version,
        "name": printable(session.path.stem),
        "file": printable(str(session.path)),
        "table": printable(str(session.labels_path)),
        "folder": printable(os.getcwd()),
        "command": printable(shlex.join(["ctx", "predict", str(session.path), *library, *threshold])),
        "pageSize": PAGE,
        "labels": session.labels,
        "text": session.text,
        "readsText": session.reads_text,
        "canUndo": session.can_undo,
        "saved": session.is_saved,
        "verdict": standing.verdict and standing.verdict.summary,
        "suspects": list(map(photo_entry, standing.suspects[:LISTED])),
        "questions": list(map(photo_entry, session.questions(renew=False)[:])),
        "skipped": {"count": len(skipped), "some": [printable(f"{path}: {why}") for path, why in skipped[:LISTED]]},
    }


def pulse_of(session: Session) -> dict[str, Any]:
    """Little enough to ask for every second."""
    progress = session.progress
    return {
        "version": session.version,
        "progress": progress._asdict() | {"error": progress.error and worded(progress.error)},
    }


def photo_entry(photo: Photo) -> dict[str, Any]:
    return photo._asdict() | {"path": printable(photo.path), "name": printable(os.path.basename(photo.path))}


def worded(message: str) -> str:
    return printable(with_flags(message))
