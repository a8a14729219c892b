"""The labelling loop: ask about a few photos, keep the answers, refit the concept, and say where it stands."""

from ctx_core.labelling.loading import Progress
from ctx_core.labelling.photos import Photo, Photos
from ctx_core.labelling.session import Session, Standing

__all__ = ["Photo", "Photos", "Progress", "Session", "Standing"]
