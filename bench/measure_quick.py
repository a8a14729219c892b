"""What `quick` loses, and how many images it encodes in full, on libraries that are made to look new.

    python bench/measure_quick.py tuning|held-out|left-out [--mixed] [--concepts N]

A library is one set or, with --mixed, all seven together, so that a concept is rare. Figures are in percent.
"""

import argparse
import logging
from unittest import mock

import torch
from measure_search import Table
from search_sets import SETS, ImageSet

import ctx_core
from ctx_core.concepts.looks import Looks
from ctx_core.concepts.scoring import average_precision
from ctx_core.features import CachedBackbone

STORED = CachedBackbone.stored


def search(concept: ctx_core.Concept, paths: list[str], positives: set[str], examples: list[str], quick: bool):
    """AP, F1 of the matches, and the share of full looks."""
    with (
        mock.patch.object(CachedBackbone, "stored", lambda self, images, *more: STORED(self, [], *more)),
        mock.patch.object(Looks, "glance", autospec=True, side_effect=Looks.glance) as glance,
    ):
        ranking = [each for each in ctx_core.predict(concept, paths, quick=quick) if each.path not in examples]
    truth = torch.tensor([each.path in positives for each in ranking])
    matched = torch.tensor([each.match for each in ranking])
    return {
        "AP": average_precision(-torch.arange(len(truth)), truth),
        "F1": 200 * float((matched & truth).sum() / (matched.sum() + truth.sum())),
        "full looks": 100 * len(glance.call_args.args[0].seen) / len(paths) if glance.called else 100.0,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=["tuning", "held-out", "left-out"])
    parser.add_argument("--mixed", action="store_true")
    parser.add_argument("--concepts", type=int, default=10, help="the most from one set")
    arguments, backbone, table = parser.parse_args(), ctx_core.load_backbone("siglip2-b16"), Table()
    logging.disable(logging.WARNING)
    sets = [ImageSet(name, backbone) for name in SETS]
    for data in (each for each in sets if len(each.paths) >= 1000):
        library = [path for each in (sets if arguments.mixed else [data]) for path in each.paths]
        names = data.concepts(arguments.part)
        for name in names[:: max(1, len(names) // arguments.concepts)][: arguments.concepts]:
            draw = data.draw(name, 0)
            for kind, yes, text in ("words", draw.yes[:0], name), ("8 positives", draw.yes[:8], None):
                task = data.learn(yes, text=text), library, set(data.files(draw.yes)), data.files(yes) or []
                table.add(draw, search(*task, quick=True), f", {kind}, quick")
                table.add(draw, search(*task, quick=False), f", {kind}")
    table.show(*((f"{m}, {kind}, quick", f"{m}, {kind}") for m in ("AP", "F1") for kind in ("words", "8 positives")))
