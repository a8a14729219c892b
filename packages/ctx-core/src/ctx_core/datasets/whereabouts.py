"""Where a feature file's images and encoder are. The file holds only relative paths.

This machine's cache notes where they led, for a file that is moved alone or that lies too far away to say.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ctx_core import storage
from ctx_core.errors import CtxError
from ctx_core.storage.digests import digest_of
from ctx_core.storage.places import way_to
from ctx_core.storage.store import cache_folder


class Whereabouts:
    def __init__(self, file: Path, digests: Sequence[bytes]) -> None:
        self.folder, self.content = os.path.dirname(os.path.realpath(file)), digest_of(b"".join(digests))

    def way_to(self, target: str) -> str:
        way = way_to(target, self.folder)
        with suppress(CtxError, OSError):
            cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            storage.write_bytes(self._note(way), json.dumps(target).encode())
        return way

    def follow(self, way: str, holding: Sequence[str] = ("",)) -> str:
        """The folder that `way` stands for, known by one of the files that it should be `holding`."""
        places = [os.path.normpath(os.path.join(self.folder, way))]
        with suppress(OSError, ValueError):
            places.append(str(json.loads(self._note(way).read_bytes())))
        found = (place for name in holding for place in places if os.path.exists(os.path.join(place, name)))
        return next(found, places[0])

    def _note(self, way: str) -> Path:
        return cache_folder() / "places" / f"{digest_of(self.content + os.fsencode(way)).hex()}.json"
