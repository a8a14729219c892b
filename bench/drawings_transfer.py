"""A run trained on generated drawings, tested on official Bongard-LOGO problems and on Bongard-Classic.

    python bench/drawings_transfer.py RUN LOGO CLASSIC

Every pair of a positive and a negative serves as the queries in turn. The split `test_all` pools all LOGO problems,
since the run has seen none of them.
"""

import sys

import ctx_core
from ctx_cli.render.text import show
from ctx_core.datasets import Problems, read_dataset


def main(run, logo, classic):
    official = read_dataset(logo)
    splits = official.layout.splits
    classifiers = ["knn", "prototype", "svm", run]
    for chosen in (splits, {"test_all": [problem for problems in splits.values() for problem in problems]}):
        official.layout = Problems(chosen, every_query=True)
        show(ctx_core.evaluate(official, classifiers, ["none", "support"], backbone=run).report(), False)
    show(ctx_core.evaluate(classic, classifiers, ["none", "support"], backbone=run).report(), False)


if __name__ == "__main__":
    main(*sys.argv[1:])
