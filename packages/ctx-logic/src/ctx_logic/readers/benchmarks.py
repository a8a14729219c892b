"""The zero-shot benchmarks, as dataset plugins. What they know beyond labels goes in the dataset's `facts`:

`attributes` (names), `values` and `holds` (a row a class), and, where the files say so, `unseen` (class names).
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctx_core import Classes, CtxError, Dataset, Embedded, ImageRef, Reader, ReadOptions
from ctx_core.datasets import ClassFolders
from ctx_core.storage import digest_of, reading
from ctx_core.tables import Names, read_lines
from ctx_logic.readers.matlab import read_mat

MISSING = -1


class AwA2(Reader):
    def recognises(self, path: Path) -> bool:
        return (path / "classes.txt").is_file() and (path / "predicates.txt").is_file()

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        classes, attributes = _numbered(path / "classes.txt"), _numbered(path / "predicates.txt")
        table = path / "predicate-matrix-continuous.txt"
        table = table if table.exists() else path / "predicate-matrix-binary.txt"
        facts = _attribute_facts(list(attributes.values()), _matrix(table, len(classes), len(attributes)))
        if not (path / "JPEGImages").is_dir():
            raise CtxError(f"{path} has AwA2's tables but no JPEGImages folder. Unpack the images there.")
        dataset = ClassFolders().read(path / "JPEGImages", options)
        assert isinstance(dataset.layout, Classes)
        names = Names(classes.values())
        order = names.require(dataset.layout.names, path / "JPEGImages")
        dataset.layout = Classes(names.names, [order[label] for label in dataset.layout.labels], dataset.layout.splits)
        # The testclasses.txt that comes with the images is the older split, whose classes overlap ImageNet's.
        dataset.facts, dataset.published = facts | _proposed_split(path, names), True
        return dataset


class CUB(Reader):
    def recognises(self, path: Path) -> bool:
        return (path / "classes.txt").is_file() and (path / "image_class_labels.txt").is_file()

    def read(self, path: Path, options: ReadOptions) -> Dataset:
        classes, labels = _numbered(path / "classes.txt"), _numbered(path / "image_class_labels.txt")
        files = _numbered(path / "images.txt")
        index = {number: position for position, number in enumerate(classes)}
        if unlabelled := [name for number, name in files.items() if labels.get(number) not in index]:
            raise CtxError(f"{path / 'image_class_labels.txt'} gives {unlabelled[0]} no class of classes.txt.")
        images = [ImageRef(str(path / "images" / name)) for name in files.values()]
        layout = Classes(list(classes.values()), [index[labels[number]] for number in files])
        facts = _proposed_split(path, Names(layout.names))
        if (table := path / "attributes" / "class_attribute_labels_continuous.txt").exists():
            lists = [folder / "attributes.txt" for folder in (path, path / "attributes", path.resolve().parent)]
            listed = next((list(_numbered(file).values()) for file in lists if file.exists()), None)
            values = _matrix(table, len(classes), len(listed) if listed else None)
            facts |= _attribute_facts(listed or _anonymous(values.shape[1]), values)
        return Dataset(images, layout, facts=facts, published=True)


class XLSA17(Reader):
    def recognises(self, path: Path) -> bool:
        return (path / "att_splits.mat").is_file()

    def read(self, path: Path, options: ReadOptions) -> Embedded:
        splits_file, features_file = path / "att_splits.mat", path / "res101.mat"
        with reading(features_file, "MATLAB file of features and labels"):
            stored = read_mat(features_file, ["features", "labels"])
            features = torch.from_numpy(stored.pop("features").T).to(torch.float32).contiguous()
            labels = stored["labels"].ravel().astype(np.int64) - 1
            if len(labels) != len(features) or not features.sum(1).isfinite().all():
                raise ValueError("it needs one label for each column of finite features")
        with reading(splits_file, "MATLAB file of attributes and splits"):
            wanted = ["allclasses_names", "att", "original_att", "trainval_loc", "test_seen_loc", "test_unseen_loc"]
            splits = read_mat(splits_file, wanted)
            names = [str(np.ravel(name)[0]) for name in splits["allclasses_names"].ravel()]
            values = splits.get("original_att", splits["att"]).T
            train, seen, unseen = (np.unique(splits[key].astype(np.int64)) - 1 for key in wanted[3:])
            rows = np.concatenate([train, seen, unseen])
            if rows.min() < 0 or rows.max() >= len(labels) or labels.min() < 0 or labels.max() >= len(names):
                raise ValueError(f"its rows or classes are not those of {features_file.name}")
            if values.ndim != 2 or len(values) != len(names) or not np.isfinite(values).all():
                raise ValueError("it needs one column of finite attributes for each class")
        if leaked := [repr(names[label]) for label in np.intersect1d(labels[train], labels[unseen])]:
            raise CtxError(f"{splits_file}: trainval_loc holds the unseen {', '.join(leaked)}. Correct the split.")
        if len(shared := np.intersect1d(train, seen)):
            raise CtxError(f"{splits_file}: row {shared[0] + 1} is in trainval_loc and test_seen_loc. Correct it.")
        facts = _attribute_facts(_anonymous(values.shape[1]), values)
        facts["unseen"] = [names[label] for label in np.unique(labels[unseen])]
        layout = Classes(names, labels.tolist()).with_splits(train.tolist(), [*seen.tolist(), *unseen.tolist()])
        images = [ImageRef(f"{features_file}#{row}") for row in range(len(labels))]
        digests = [digest_of(row.tobytes()) for row in features.numpy()]
        return Embedded(images, layout, facts=facts, published=True, features=features, digests=digests)


def _numbered(path: Path) -> dict[str, str]:
    """Lines such as `2 grizzly+bear`, by their number."""
    pairs = [line.split(None, 1) for line in read_lines(path)]
    if odd := [" ".join(pair) for pair in pairs if len(pair) != 2 or not pair[0].isdigit()]:
        raise CtxError(f"{path} has the line {odd[0][:60]!r}. Each line is a number, then a name.")
    return dict(pairs)


def _matrix(path: Path, n_rows: int, n_columns: int | None) -> np.ndarray:
    rows = [line.split() for line in read_lines(path)]
    n_columns = n_columns or len(rows[0])
    if len(rows) != n_rows:
        raise CtxError(f"{path} has {len(rows)} rows for {n_rows} classes. Copy it again.")
    if ragged := [number for number, row in enumerate(rows, 1) if len(row) != n_columns]:
        raise CtxError(f"{path}, row {ragged[0]} has {len(rows[ragged[0] - 1])} numbers, not {n_columns}.")
    with reading(path, "table of numbers"):
        return np.asarray_chkfinite(rows, np.float64)


def _anonymous(count: int) -> list[str]:
    return [f"#{number}" for number in range(1, count + 1)]


def _attribute_facts(names: list[str], values: np.ndarray) -> dict[str, Any]:
    """An attribute holds above the table's mean, as in AwA2's binary table; if that splits nothing, above its own."""
    known = values != MISSING
    own_mean = np.where(known, values, 0).sum(0) / known.sum(0).clip(min=1)
    holds = values > values.mean()
    holds = np.where(holds.any(0) & ~holds.all(0), holds, values > own_mean)
    return {"attributes": names, "values": np.where(known, values, own_mean).round(4).tolist(), "holds": holds.tolist()}


def _proposed_split(path: Path, classes: Names) -> dict[str, Any]:
    unseen_file, seen_file = (path / "proposed_split" / name for name in ("testclasses.txt", "trainvalclasses.txt"))
    if not unseen_file.exists():
        return {}
    unseen = classes.require(read_lines(unseen_file), unseen_file)
    seen = classes.require(read_lines(seen_file), seen_file) if seen_file.exists() else []
    if leaked := [repr(classes.names[index]) for index in unseen if index in seen]:
        raise CtxError(f"{seen_file} holds the unseen {', '.join(leaked)}. Remove each from one of the two lists.")
    return {"unseen": [classes.names[index] for index in unseen]}
