import pytest

from ctx_bongard.generator.generator import ProblemGenerator
from ctx_bongard.generator.shapes import ATTRIBUTE_TABLE, PROGRAM_TABLE, read_shapes
from ctx_bongard.generator.strokes import Stroke
from ctx_core.errors import CtxError

PROGRAMS = (
    "shape function name\tsuper class\tset of base actions\tturn angles\nhook\tarc\tline_1.0, arc_0.5_-90\tL0--R45\n"
)
ATTRIBUTES = "shape function name\tif stamp\tconvex\tsymmetric\tself_transposed\nhook\t1\t-1\t1\t0\n"


def tables(folder, programs=PROGRAMS, attributes=ATTRIBUTES):
    (folder / PROGRAM_TABLE).write_bytes(programs.encode())
    (folder / ATTRIBUTE_TABLE).write_bytes(attributes.encode())
    return folder


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Shapes\n" + text.replace("shape f", "Shape F"),
    ],
)
def test_tables_are_read_as_people_save_them(tmp_path, saved):
    (hook,) = read_shapes(tables(tmp_path, saved(PROGRAMS), saved(ATTRIBUTES)))
    assert hook.program == (Stroke(0, 1), Stroke(-45, 0.5, -90))
    assert hook.attributes == {"symmetric": True, "self_transposed": False, "symmetric_transposed": False}
    assert hook.stamped


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("L0--R45", "L0", "cannot read the shape 'hook'"),
        ("line_1.0", "line_nan", "cannot read the shape 'hook'"),
        ("hook", "crook", "no row for the shape 'crook'"),
        ("turn angles", "turns", "columns: .*turn angles"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(CtxError, match=message):
        read_shapes(tables(tmp_path, PROGRAMS.replace(old, new)))


def test_missing_and_tiny_tables_are_refused(tmp_path):
    with pytest.raises(CtxError, match=PROGRAM_TABLE):
        read_shapes(tmp_path)
    with pytest.raises(CtxError, match="need 20 shapes"):
        ProblemGenerator(read_shapes(tables(tmp_path)))
