"""Problems from a dataset's image files, decoded afresh at every step."""

from random import Random

import torch
from torch import Tensor

from ctx_bongard.trainers.settings import EncoderSettings
from ctx_bongard.trainers.sources.base import LiveSource, unreadable, without_facts
from ctx_core import Backbone, Dataset, Embedded, Runtime
from ctx_core.episodes import TrainingSet, side_labels
from ctx_core.features import Thumbnailer, with_features
from ctx_core.images import UnreadableImage, load_image


class FileSource(LiveSource):
    """A benchmark trains on its split `train`. Labelled images are split as they are for a frozen backbone."""

    def __init__(self, dataset: Dataset, backbone: Backbone, settings: EncoderSettings, runtime: Runtime) -> None:
        super().__init__(backbone, settings, runtime)
        readable = with_features(dataset, Thumbnailer(), Runtime.choose("cpu", "fp32"))  # finds bad files and copies
        self.dataset, self.images, self.skipped = dataset, readable.images, readable.skipped
        self.training = TrainingSet.of(readable, settings.hierarchy)
        self.used = self.training.used

    def batch(self, step: int) -> tuple[Tensor, ...]:
        rng = Random(f"{self.settings.seed}/{step}")
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(rng.getrandbits(63))
            rows = self.training.sampler.draw(self.settings.batch_size)
        return without_facts(self._inputs(rows, None if self.settings.augment == "none" else rng))

    def validation_inputs(self, count: int) -> Tensor | None:
        """From the first validation split, if its problems have sides of one size."""
        for episodes in self.training.validation.values():
            shots = episodes.labels.shape[1] // 2
            if torch.equal(episodes.labels, side_labels(len(episodes), shots, shots)):
                rows = torch.cat([episodes.support.unflatten(1, (2, shots)), episodes.query[:, [0, -1], None]], 2)
                return self._inputs(rows[torch.randperm(len(rows), generator=torch.Generator())[:count]], None)
        return None

    def held_out(self, trained: Backbone | None) -> Embedded:
        tests = with_features(self.dataset.only(lambda role: role == "test"), trained or self.backbone, self.runtime)
        tests.skipped = list(dict.fromkeys(self.skipped + tests.skipped))
        return tests

    def _inputs(self, rows: Tensor, rng: Random | None) -> Tensor:
        inputs = []
        for image in (self.images[row] for row in rows.flatten().tolist()):
            try:
                picture = load_image(image, self.backbone.size)
            except UnreadableImage as error:
                raise unreadable(image.path, error) from error
            inputs.append(self.backbone.augment(picture, rng) if rng else self.backbone.preprocess(picture))
        return torch.stack(inputs).unflatten(0, rows.shape)
