"""Lists, hierarchies and attribute tables, as people save them."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctx_core import tables
from ctx_core.errors import CtxError
from ctx_core.hierarchy import read_hierarchy
from ctx_core.tables import Names, read_lines
from ctx_logic.readers.attributes import read_attributes

CLASSES = ["cat", "sea_lion", "oak"]
HIERARCHY = "class,parent\ncat,mammal\nsea_lion,mammal\noak,tree\nmammal,animal\n"
ATTRIBUTES = "class,furry,weight\ncat,1,0.5\nsea_lion,1,20\noak,0,90\n"
SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "title": lambda text: "Animals, 2026\n\n" + text,
    "empty rows": lambda text: text.replace("\n", ",\n\n,,\n"),
    "spelling": lambda text: text.replace("sea_lion", "Sea Lion").replace("class", "CLASS"),
    "quotes": lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.split()),
    "reversed": lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.split()),
    "notes": lambda text: text.replace("\n", ",note\n"),
}


@pytest.fixture
def write(tmp_path):
    def write(content):
        (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_every_way_of_saving_gives_the_same_tables(write, saved):
    hierarchy = read_hierarchy(write(saved(HIERARCHY)), CLASSES)
    assert hierarchy.groups == {"mammal": [0, 1], "tree": [2], "animal": [0, 1]}
    assert [hierarchy.siblings(index) for index in range(3)] == [[1], [0], []]
    attributes = read_attributes(write(saved(ATTRIBUTES)), CLASSES)
    columns = [attributes.names.index(name) for name in ("furry", "weight")]
    assert len(attributes.names) == 2
    assert attributes.values[:, columns].tolist() == [[1, 0.5], [1, 20], [0, 90]]
    assert attributes.holds[:, columns].tolist() == [[True, False], [True, False], [False, True]]


def test_a_hierarchy_may_lack_a_header_and_have_several_parents_and_subclasses(write):
    hierarchy = read_hierarchy(write("poodle,dog\ndog,pet\ndog,canine\nwolf,canine\n"), ["dog", "poodle", "wolf"])
    assert hierarchy.groups == {"dog": [0, 1], "pet": [0, 1], "canine": [0, 1, 2]}


def test_a_hierarchy_may_be_of_any_depth(write):
    chain = "cat,g0\n" + "".join(f"g{n},g{n + 1}\n" for n in range(5000))
    assert read_hierarchy(write(chain), ["cat"]).groups["g5000"] == [0]


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_hierarchy, HIERARCHY + "animal,mammal\n", "cycle: (mammal -> animal|animal -> mammal) ->"),
        (read_hierarchy, HIERARCHY.replace("sea_lion", "sea_loin"), "no row for 'sea_lion'.*'sea_loin' .did you"),
        (read_hierarchy, HIERARCHY + "a,b,c\n", "more than 2 cells on line 6"),
        (read_hierarchy, "\n\n", "is empty"),
        (read_hierarchy, HIERARCHY.encode("utf-16"), "not UTF-8"),
        (read_attributes, ATTRIBUTES.replace("1,20", "1"), "line 3 has 2 cells and the header 3"),
        (read_attributes, ATTRIBUTES.replace("1,20", "1,20,4"), "line 3 has 4 cells and the header 3"),
        (read_attributes, ATTRIBUTES.replace("20", "NaN"), "line 3 has 'NaN' for 'weight'"),
        (read_attributes, ATTRIBUTES.replace("20", '"1,200"'), "line 3 has '1,200'"),
        (read_attributes, ATTRIBUTES.replace("oak", "elm"), "no row for 'oak'; and no class matches 'elm'"),
        (read_attributes, ATTRIBUTES + "Cat,0,1\n", "'cat' on lines 2 and 5"),
        (read_attributes, ATTRIBUTES.replace("weight", "Furry"), "'furry' twice"),
        (read_attributes, ATTRIBUTES.partition("\n")[2], "no header"),
    ],
)
def test_mistakes_are_named(write, reader, text, message):
    with pytest.raises(CtxError, match=f"table.csv.*{message}"):
        reader(write(text), CLASSES)


def test_rows_about_other_classes_are_named(write, caplog):
    read_hierarchy(write(HIERARCHY + "unicorn,mammal\n"), CLASSES)
    read_attributes(write(ATTRIBUTES + "dragon,0,1\n"), CLASSES)
    assert "'unicorn'" in caplog.text and "'dragon'" in caplog.text


def test_a_file_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 20)
    with pytest.raises(CtxError, match="the limit"):
        read_hierarchy(write(HIERARCHY), CLASSES)


def test_names_match_in_any_spelling_unless_that_is_ambiguous(write):
    names = Names(["001.Black_footed_Albatross", "grizzly+bear", "a_b", "A-B"])
    listed = read_lines(write("# unseen\n black-footed albatross \r\n\nGrizzly Bear\nA-B"))
    assert names.require(listed, "list") == [0, 1, 3]
    with pytest.raises(CtxError, match=r"'a b'.*'grizly\+bear' \(did you mean 'grizzly\+bear'\?\)"):
        names.require(["a b", "grizly+bear"], "list")


@settings(
    max_examples=300, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    st.sampled_from([HIERARCHY, ATTRIBUTES]),
    st.lists(st.tuples(st.integers(0, 70), st.integers(0, 8), st.text(',;\t\n\r"\0 1e-.cat', max_size=4)), max_size=4),
)
def test_a_damaged_table_is_read_whole_or_refused_cleanly(write, table, edits):
    text = table
    for start, length, inserted in edits:
        text = text[:start] + inserted + text[start + length :]
    try:
        if table is HIERARCHY:
            assert len(read_hierarchy(write(text), CLASSES).parents) == 3
        else:
            attributes = read_attributes(write(text), CLASSES)
            assert attributes.values.shape == (3, len(attributes.names)) and torch.isfinite(attributes.values).all()
    except CtxError as error:
        assert "table.csv" in str(error)


def test_the_cifar_tables(shared_data):
    classes = sorted(folder.name for folder in (shared_data / "cifar100/images").iterdir())
    hierarchy = read_hierarchy(shared_data / "cifar100/hierarchy.csv", classes)
    assert [len(members) for members in hierarchy.groups.values()] == [5] * 20
    attributes = read_attributes(shared_data / "cifar100/attributes.csv", classes)
    assert attributes.holds.shape == (100, 24)
    assert attributes.holds[classes.index("bus"), attributes.names.index("wheeled")]
