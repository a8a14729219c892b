"""Word vectors, WordNet, and the benchmarks' layouts."""

import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctx_core.datasets import read_dataset
from ctx_core.errors import CtxError
from ctx_core.runtime import Runtime
from ctx_logic.readers.word_vectors import name_vectors
from ctx_logic.readers.wordnet import read_wordnet
from ctx_logic.zeroshot.data import load_data
from ctx_logic.zeroshot.settings import ZeroShotSettings

GLOVE = b"the 1 1\nSea 9 9\nsea 2 0\nlion 0 3\nsea bass -1 0\nroute 66 0.0 -2.5\nIndigo 0 1\n"
NAMES = ["sea", "sea+lion", "Sea_Bass", "route-66", "014.indigo"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE),
        ("word2vec.vec", b"7 2\n" + GLOVE.replace(b"\n", b" \n")),
        ("windows.txt", b"\xef\xbb\xbf" + GLOVE.replace(b"\n", b"\r\n\r\n")),
        ("tabs.tsv", GLOVE.replace(b" ", b"\t")),
        ("packed.txt.gz", gzip.compress(GLOVE, mtime=0)),
    ],
)
def test_word_vector_formats(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert name_vectors(tmp_path / name, NAMES).tolist() == [[1, 0], [0.5, 0.5], [-1, 0], [0, -1], [0, 1]]


def test_words_without_a_vector_are_named(tmp_path, caplog):
    (path := tmp_path / "v.txt").write_bytes(GLOVE)
    assert name_vectors(path, ["sea_otter"], ["furry"]).tolist() == [[1, 0], [0, 0]]
    assert "'otter', 'furry'" in caplog.text
    with pytest.raises(CtxError, match="no vector for 'okapi', 'red_panda'"):
        name_vectors(path, ["okapi", "lion", "red_panda"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no word vectors"),
        (b"the 1 1\nlion 1\n", "line 2 does not end in 2 numbers"),
        (b"the 1 1\nlion 1.0 2 3\n", "line 2 does not end in 2 numbers"),
        (b"the 1 1\nlion nan 1\n", "line 2 holds NaN"),
        (b"1 2\nlion \x80\x01\x02\xff", "not binary"),
        (b"lion" + b" 1" * 600_000, "over 1 MB"),
    ],
    ids=range(6),
)
def test_damaged_word_vectors(tmp_path, content, message):
    (path := tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(CtxError, match=message):
        name_vectors(path, ["lion"])


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(GLOVE)), st.integers(0, 6), st.binary(max_size=5))
def test_any_damage_to_word_vectors_is_survived(tmp_path, start, length, inserted):
    (path := tmp_path / "v.txt").write_bytes(GLOVE[:start] + inserted + GLOVE[start + length :])
    try:
        assert name_vectors(path, NAMES).isfinite().all()
    except CtxError as error:
        assert "v.txt" in str(error)


@pytest.fixture
def wordnet(tmp_path):
    """A few nouns in WordNet's format. A word's senses are in the order given."""
    nouns = [
        ("entity", []), ("animal", [0]), ("device", [0]), ("mammal", [1]), ("carnivore", [3]), ("pet", [1]),
        ("seal", [2]), ("seal", [4]), ("dog", [4, 5]), ("bear", [4]), ("wolf", [4]), ("fox", [4]), ("goldfish", [5]),
    ]  # fmt: skip
    senses = {}
    with open(tmp_path / "data.noun", "w", newline="\n") as file:
        for number, (word, parents) in enumerate(nouns):
            pointers = " ".join(f"@ {100 * parent:08} n 0000" for parent in parents)
            print(
                f"{100 * number:08} 05 n 01 {word} 0 {len(parents):03} {pointers} | no. {number}".ljust(99), file=file
            )
            senses.setdefault(word, []).append(f"{100 * number:08}")
    index = [f"{word} n {len(found)} 1 @ {len(found)} 0 {' '.join(found)}  " for word, found in senses.items()]
    (tmp_path / "index.noun").write_text("  1 licence\n" + "\n".join(index))
    return tmp_path


def test_wordnet_senses_agree_with_the_other_classes(wordnet, caplog):
    hierarchy, senses = read_wordnet(wordnet, ["seal", "Dogs", "grizzly+bear", "wolf", "fox", "goldfish", "okapi"])
    assert [(sense.entry, sense.number) for sense in senses[:3]] == [("seal", 2), ("dogs", 1), ("bear", 1)]
    assert (hierarchy.groups["carnivore"], hierarchy.groups["pet"]) == ([0, 1, 2, 3, 4], [1, 5])
    assert "'okapi'" in caplog.text
    assert read_wordnet(wordnet, ["seal"])[1][0].number == 1
    assert read_wordnet(wordnet, ["seal"], "animal")[1][0].gloss == "no. 7"


def test_a_damaged_wordnet_is_refused(wordnet):
    (wordnet / "data.noun").write_text("nothing\n")
    with pytest.raises(CtxError, match="not a WordNet folder"):
        read_wordnet(wordnet, ["seal"])


@pytest.mark.skipif(not Path("/usr/share/wordnet/data.noun").exists(), reason="needs Debian's wordnet-base")
def test_every_awa2_name_is_an_animal_in_wordnet(shared_data):
    names = (shared_data / "awa2/classes.txt").read_text().split()[1::2]
    assert len(read_wordnet(Path("/usr/share/wordnet"), names)[0].groups["animal"]) == 50


def copy(source, target):
    return Path(shutil.copytree(source, target, copy_function=shutil.copyfile))


def test_awa2(shared_data, photos, tmp_path):
    root = copy(shared_data / "awa2", tmp_path / "awa2")
    root.chmod(0o755)
    for name in ("zebra", "grizzly+bear"):
        shutil.copytree(photos / "dots", root / "JPEGImages" / name)
    dataset = read_dataset(root)
    assert [dataset.layout.names[label] for label in dataset.layout.labels[::24]] == ["grizzly+bear", "zebra"]
    assert np.array_equal(dataset.facts["holds"], np.loadtxt(root / "predicate-matrix-binary.txt"))
    assert np.min(dataset.facts["values"]) >= 0
    assert sorted(dataset.facts["unseen"]) == sorted((root / "proposed_split/testclasses.txt").read_text().split())
    (root / "proposed_split/trainvalclasses.txt").write_text("beaver\nsheep\n")
    with pytest.raises(CtxError, match="holds the unseen 'sheep'"):
        read_dataset(root)
    table = root / "predicate-matrix-continuous.txt"
    table.write_text(table.read_text().replace("39.25", "", 1))
    with pytest.raises(CtxError, match="row 2 has 84 numbers, not 85"):
        read_dataset(root)


def test_cub(shared_data, tmp_path):
    root = copy(shared_data / "cub", tmp_path / "cub")
    root.chmod(0o755)
    (root / "images.txt").write_text("1 first/a.jpg\r\n11788 last/b.jpg\r\n")
    dataset = read_dataset(root)
    assert dataset.layout.labels == [0, 199] and dataset.images[1].path == str(root / "images/last/b.jpg")
    holds = np.array(dataset.facts["holds"])
    assert holds.shape == (200, 312) and holds.any(0).all() and not holds.all(0).any()
    cardinal, red = (
        dataset.layout.names.index("017.Cardinal"),
        dataset.facts["attributes"].index("has_wing_color::red"),
    )
    assert holds[cardinal, red]


@pytest.mark.parametrize(("name", "n_unseen", "n_attributes"), [("AWA2", 10, 85), ("CUB", 50, 312)])
def test_xlsa17s_own_splits(shared_data, tmp_path, name, n_unseen, n_attributes):
    shutil.copyfile(shared_data / "xlsa17" / name / "att_splits.mat", tmp_path / "att_splits.mat")
    splits = scipy.io.loadmat(tmp_path / "att_splits.mat")
    train, seen, unseen = (splits[f"{key}_loc"].ravel() - 1 for key in ("trainval", "test_seen", "test_unseen"))
    labels = n_unseen + np.arange(len(train) + len(seen) + len(unseen)) % (splits["att"].shape[1] - n_unseen)
    labels[unseen] = np.arange(len(unseen)) % n_unseen
    scipy.io.savemat(tmp_path / "res101.mat", {"features": np.ones((2, len(labels))), "labels": labels[:, None] + 1})
    data = load_data(read_dataset(tmp_path), None, ZeroShotSettings(attribute_vectors=True), Runtime.choose("cpu"))
    assert (len(data.train.images), len(data.test)) == (len(train), len(seen) + len(unseen))
    assert (int(data.train.unseen.sum()), len(data.train.knowledge.attributes)) == (n_unseen, n_attributes)


def write_xlsa17(folder, save, trainval=(3, 1)):
    save(folder / "res101.mat", {"features": np.arange(12.0).reshape(3, 4), "labels": np.array([[1], [1], [2], [3]])})
    rows = {"trainval_loc": trainval, "test_seen_loc": [2], "test_unseen_loc": [4]}
    stored = {name: np.array(each, np.uint16)[:, None] for name, each in rows.items()}
    names = np.array([["cat"], ["dog"], ["émeu"]], object)
    save(folder / "att_splits.mat", stored | {"att": np.eye(2, 3), "allclasses_names": names})


def save_hdf5(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            if array.dtype == object:
                cells = [file.create_dataset(f"#refs#/{s}", data=np.uint16([[ord(c)] for c in s])) for s in array.flat]
                array = np.array([[cell.ref] for cell in cells], h5py.ref_dtype)
            file[name] = array.T


@pytest.mark.parametrize("save", [scipy.io.savemat, save_hdf5])
def test_xlsa17_in_both_matlab_formats(tmp_path, save):
    write_xlsa17(tmp_path, save)
    dataset = read_dataset(tmp_path)
    assert torch.equal(dataset.features, torch.arange(12.0).view(3, 4).T)
    assert (dataset.facts["unseen"], dataset.layout.splits) == (["émeu"], ["train", "test", "train", "test"])


@pytest.mark.parametrize(
    ("trainval", "message"),
    [((1, 3, 4), "holds the unseen 'émeu'"), ((1, 2, 3), "row 2 is in trainval_loc and"), ((1, 9), "damaged")],
)
def test_a_wrong_xlsa17_split_is_refused(tmp_path, trainval, message):
    write_xlsa17(tmp_path, scipy.io.savemat, trainval)
    with pytest.raises(CtxError, match=message):
        read_dataset(tmp_path)
