"""Lists, hierarchies and attribute tables, as people save them."""

import itertools
import random

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctx_core import tables
from ctx_core.errors import CtxError
from ctx_core.hierarchy import read_hierarchy
from ctx_core.tables import Names, read_lines, read_rows, read_text, split_header
from ctx_logic.readers.attributes import read_attributes

CLASSES = ["cat", "sea_lion", "oak"]
HIERARCHY = "class,parent\ncat,mammal\nsea_lion,mammal\noak,tree\nmammal,animal\n"
ATTRIBUTES = "class,furry,weight\ncat,1,0.5\nsea_lion,1,20\noak,0,90\n"
SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "numbered": lambda text: "".join(f"{n or 'No.'},{line}\n" for n, line in enumerate(text.split())),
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


def groups_of(path, classes):
    return {name: "".join(classes[n] for n in group) for name, group in read_hierarchy(path, classes).groups.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # Merged cells
        ("parent,class X,a ,b Y,c ,d", "X=ab Y=cd"),
        ("class,parent a,X b, c,Y d,", "X=ab Y=cd"),
        ("X,a ,b ,c Y,d", "X=abc Y=d"),
        ("parent,class X, ,a ,b Y, ,c ,d", "X=ab Y=cd"),
        ("X ,a ,b Y ,c ,d", "X=ab Y=cd"),
        ("Caption X, ,a ,b Y, ,c ,d", "X=ab Y=cd"),
        (",X a b ,Y c d", "X=ab Y=cd"),
        ("parent,class X,a ,b Y,c -,d", "X=ab Y=c"),
        ("parent,class X,a ,b Y,c ,d Z,X ,Y", "X=ab Y=cd Z=abcd"),
        ("top,middle,class Z,X,a ,,b W,,c ,Y,d", "X=ab Y=d Z=ab W=cd"),
        ("class,parent a,X ,Y b,X c,Y d,Y", "X=ab Y=acd"),
        # No parent
        ("class,parent a,X b,X c,Y d,", "X=ab Y=c"),
        ("parent,class X,a ,b X,c ,d", "X=ac"),
        ("class,parent a, b,X c, d,Y", "X=b Y=d"),
        ("class,parent a,X X, b,Y Y, c,Z d,W", "X=a Y=b Z=c W=d"),
        ("class,parent a,X b,none c,- d,Y", "X=a Y=d"),
        ("class,family,kingdom a,X,Z b,,Z c,,W d,,W", "X=a Z=ab W=cd"),
        ("Caption ,a X,b X,c X,d", "X=bcd"),
        ("Caption ,a,X ,b,X ,c,Y ,d,Y", "X=ab Y=cd"),
        # Other columns
        ("class,parent,colour a,X,red b,X,blue c,Y,red d,Y,red", "X=ab Y=cd"),
        ("class,latin,parent a,p,X b,q,X c,r,Y d,s,Y", "X=ab Y=cd"),
        ("class,parent,todo a,X, b,X,check c,Y, d,Y,", "X=ab Y=cd"),
        ("class,parent,realm a,X,Z b,X,Z c,Y,Z d,Y,Z", "X=ab Y=cd Z=abcd"),
        ("class,type,category a,X,Z b,X,Z c,Y,Z d,V,W", "X=ab Y=c V=d Z=abc W=d"),
        ("class,parent_id,parent a,1,X b,1,X c,2,Y d,2,Y", "X=ab Y=cd"),
        ("a,1 b,1 c,2 d,2", "1=ab 2=cd"),
        ("class,parent1,parent2 a,X,Z b,X,W c,Y,Z d,Y,", "X=ab Y=cd Z=acd W=b"),
        ("class,parent,grandparent a,other,Z b,X,Z c,other,W d,Y,W", "other=ac X=b Y=d Z=ab W=cd"),
        ("Z,X,a Z,X,b Z,c W,Y,d", "X=ab Y=d Z=abc W=d"),
    ],
)
def test_layouts_of_a_hierarchy(write, text, expected):
    assert groups_of(write(text.replace(" ", "\n")), "abcd") == dict(each.split("=") for each in expected.split())


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(
    "header", ["class parent grandparent root", "species genus family order", "Art Gattung Familie Reich", ""]
)
def test_levels_are_read_in_any_order_of_columns(write, header, merged):
    rng, classes = random.Random(0), list("abcdefghijklmnop")
    for order in itertools.permutations(range(4)):
        cuts = [sorted(rng.sample(range(2, 16, 2), 6))]
        cuts += [cuts[0][1::2], cuts[0][3:4]]  # each level ends only where a narrower one does
        rows = [[c, *(f"g{k}x{sum(n >= at for at in cuts[k])}" for k in range(3))] for n, c in enumerate(classes)]
        expected = {name: "".join(row[0] for row in rows if name in row) for row in rows for name in row[1:]}
        saved = [["" if merged and n and x in rows[n - 1] else x for x in row] for n, row in enumerate(rows)]
        path = write("\n".join(",".join(row[k] for k in order) for row in [header.split(), *saved] if row))
        assert groups_of(path, classes) == expected
        assert read_hierarchy(path, classes).parents == [[row[1]] for row in rows]


@pytest.mark.parametrize(
    "title",
    ["", "#", "ID", "class_id", "ClassID", "idx", "Index", "No.", "Nr", "N°", "Lfd. Nr.", "Unnamed: 0", "label"],
)
def test_ids_are_not_attributes(write, title):
    for text in ("{},class,a\n7,cat,1\n3,sea_lion,1\n12,oak,0", "class,{},a\ncat,0,1\nsea_lion,1,1\noak,2,0"):
        assert read_attributes(write(text.format(title)), CLASSES).names == ["a"]


def test_attributes_that_resemble_ids_are_kept(write):
    titles = ["size", "number of legs", "leg number", "index", "no", "humid"]
    text = f"class,{','.join(titles)}\ncat,1,2,4,1.3,1,1\nsea_lion,2,1,2,1.5,0,2\noak,3,0,0,2,0,3"
    assert read_attributes(write(text), CLASSES).names == titles


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", "12,5|1.500|3", [12.5, 1500, 3]),
        (";", "0,125|1,125|-2", [0.125, 1.125, -2]),
        (";", "1.234.567|1.500|1,500", [1234567, 1500, 1.5]),
        (";", "1 234,5|1\u202f500|1\xa0000", [1234.5, 1500, 1000]),
        (";", "1'234.5|1.500|\u22121e2", [1234.5, 1.5, -100]),
        (",", "1,234.5|1,500|1,23,456", [1234.5, 1500, 123456]),
        (",", "1.500|2.125|3", [1.5, 2.125, 3]),
        ("\t", "50%|,5|1,5E+03", [0.5, 0.5, 1500]),
    ],
)
def test_the_table_as_a_whole_decides_its_number_format(write, separator, cells, expected):
    cells = [f'"{cell}"' for cell in cells.split("|")]
    down = [["class", "a"], *zip(CLASSES, cells, strict=True)]
    across = [["class", "a", "b", "c"], *([name, *cells] for name in CLASSES)]
    tall, wide = (read_attributes(write("\n".join(map(separator.join, rows))), CLASSES) for rows in (down, across))
    assert tall.values[:, 0].tolist() == wide.values[0].tolist() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_western_files_keep_their_accents(write, encoding):
    letters = bytes([0x80, 0x8A, 0x92, 0x9C, *range(0xC0, 0x100)]).decode("cp1252")
    for word in ["Größe", "été", "maçã", *letters, *(f"ca{letter}s" for letter in letters)]:
        for text in (word, f"{word}\n", f"class;parent\n{word};río\n"):
            assert read_text(write(text.replace("\n", "\r\n").encode(encoding))) == text


@pytest.mark.parametrize(
    ("above", "line"), [("", None), ("Photos\n", None), ("Photos, 2026\nLabel,Path\n", 2), ("Photos\nBild,Art\n", 2)]
)
def test_a_header_is_found_by_its_titles_or_its_place(write, above, line):
    rows = read_rows(write(above + "a.jpg,cat\nb.jpg,oak"))
    header, rows = split_header(rows, lambda row: row.cell(0).endswith(".jpg"), {"path", "label"})
    assert (header and header.line, [row.cell(1) for row in rows]) == (line, ["cat", "oak"])


@pytest.mark.parametrize("header", ["grandparent,parent,class", "root,parent,class", "top,group,name"])
def test_an_outline_reads_the_same_with_any_header_or_none(write, header):
    outline = "Z ,X ,,a ,,b ,Y ,,c W ,V ,,d ,,e".replace(" ", "\n")
    assert groups_of(write(outline), "abcde") == groups_of(write(f"{header}\n{outline}"), "abcde")


def test_a_hierarchy_may_be_of_any_depth(write):
    chain = "cat,g0\n" + "".join(f"g{n},g{n + 1}\n" for n in range(5000))
    assert read_hierarchy(write(chain), ["cat"]).groups["g5000"] == [0]


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_hierarchy, HIERARCHY + "animal,mammal\n", "cycle: (mammal -> animal|animal -> mammal) ->"),
        (read_hierarchy, HIERARCHY.replace("sea_lion", "sea_loin"), "no row for 'sea_lion'.*'sea_loin' .did you"),
        (read_hierarchy, HIERARCHY + "a,b,c\n", "line 6 has 3 cells and the header 2"),
        (read_hierarchy, "class,parent\ncat,\nsea_lion,\noak,", "no column of parents"),
        (read_hierarchy, "mammal\n,cat\n,sea_lion\ntree,oak", "line 1: 'mammal' may be a caption or the group"),
        (read_hierarchy, "\n\n", "is empty"),
        (read_hierarchy, HIERARCHY.encode("utf-16")[:-1], "not text"),
        (read_hierarchy, b"PK\3\4\0\0\x98", "not text"),
        (read_hierarchy, "class,parent\ncat,mammal\nsea_lion,\noak,tree", "line 3: .* under 'mammal' may be a merged"),
        (read_attributes, ATTRIBUTES.replace("1,20", "1"), "line 3 has 2 cells and the header 3"),
        (read_attributes, ATTRIBUTES.replace("1,20", "1,20,4"), "line 3 has 4 cells and the header 3"),
        (read_attributes, ATTRIBUTES.replace("20", "NaN"), "line 3 has 'NaN' for 'weight'"),
        (read_attributes, ATTRIBUTES.replace("0.5", '"1,200"'), "line 2 has '1,200'.*1.2 or 1200"),
        (read_attributes, "class;kg\ncat;4\nsea_lion;1.500\noak;9", "line 3 has '1.500'.*1.5 or 1500"),
        (read_attributes, "class;kg\ncat;0,5\nsea_lion;0.5\noak;1.500", "line 4 has '1.500'.*1.5 or 1500"),
        (read_attributes, ATTRIBUTES.replace("20", "1.2.3"), "line 3 has '1.2.3'"),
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
