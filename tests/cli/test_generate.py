from pathlib import Path

import pytest
from PIL import Image

from ctx_bongard.generator.shapes import ATTRIBUTE_TABLE, PROGRAM_TABLE
from ctx_core.datasets import read_dataset


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.*")}


def test_it_writes_a_dataset_that_reads_as_bongard_logo(ctx):
    written = ctx.json("generate", "logo", "--problems", 3, "--size", 64)
    dataset = read_dataset("logo")
    assert {split: len(problems) for split, problems in dataset.layout.splits.items()} == written["problems"]
    assert list(written["problems"].values()) == [3] * 6
    assert len(dataset.images) == 18 * 14
    assert {Image.open(image.path).size for image in dataset.images} == {(64, 64)}


def test_the_seed_decides_every_byte(ctx):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert ctx("generate", out, "--problems", 1, "--split", "test_ff", "--seed", seed).code == 0
    assert len(files("a")) == 15
    assert files("a") == files("b") != files("c")


def test_it_never_overwrites(ctx):
    ctx("generate", "logo", "--problems", 1, "--split", "val")
    before = files("logo")
    assert "exists already" in ctx.error("generate", "logo", "--problems", 2)
    assert files("logo") == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--problems 0", "--problems"),
        ("--size 5", "--size"),
        ("--split tran", "train?"),
        ("--shapes no", PROGRAM_TABLE),
    ],
)
def test_mistakes_are_named_and_write_nothing(ctx, flags, message):
    assert message in ctx.error("generate", "logo", *flags.split())
    assert not Path("logo").exists()


def test_names_in_the_tables_cannot_choose_a_path_and_a_failure_leaves_nothing(ctx):
    names = [f"../up {number}" for number in range(30)]
    header = "shape function name\tsuper class\tset of base actions\tturn angles\n"
    Path(PROGRAM_TABLE).write_text(header + "".join(f"{name}\tline\tline_1\tL0\n" for name in names))
    Path(ATTRIBUTE_TABLE).write_text("shape function name\tif stamp\n" + "".join(f"{name}\t1\n" for name in names))
    assert "no abstract concept" in ctx.error("generate", "logo", "--shapes", ".", "--problems", 3, "--size", 32)
    assert not list(Path("logo").iterdir())
    ctx("generate", "logo", "--shapes", ".", "--problems", 1, "--split", "test_bd")
    assert len(list(Path("logo/ShapeBongard_V2/bd/images").glob("bd____up_*/[01]/*.png"))) == 14
