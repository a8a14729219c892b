import random
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

import ctx_bongard
import ctx_core
from ctx_bongard.datasets.classic import PANEL_BOXES, SHEET_SIZE
from ctx_cli.render.solutions import highlighted

RULE = "left: one figure; right: two"


def panel(count, rng):
    image = Image.new("RGB", (98, 98), "white")
    for x, y in rng.sample([(26, 26), (72, 26), (26, 72), (72, 72)], count):
        circle = (x + rng.randint(-3, 3), y + rng.randint(-3, 3), rng.randint(9, 17))
        fill = rng.choice([None, "black"])
        ImageDraw.Draw(image).regular_polygon(circle, rng.choice([3, 4, 40]), rng.randrange(90), fill, "black", 2)
    return image


@pytest.fixture(scope="module")
def panels():
    rng = random.Random(0)
    return [panel(count, rng) for count in [1] * 6 + [2] * 6 + [1, 2]]


@pytest.fixture(scope="module")
def problem(panels, tmp_path_factory):
    """A folder of twelve panels, with two more beside it."""
    folder = tmp_path_factory.mktemp("problems") / "p001"
    folder.mkdir()
    for number, image in enumerate(panels):
        image.save((folder if number < 12 else folder.parent) / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def sheet(panels):
    image = Image.new("RGB", SHEET_SIZE, "white")
    for box, each in zip(PANEL_BOXES, panels, strict=False):
        image.paste(ImageOps.expand(each, 1, "black"), (box.left - 1, box.top - 1))
    return image


def test_it_says_the_rule_and_sorts_queries(ctx, problem):
    queries = [problem.parent / "12.png", problem.parent / "13.png"]
    code, out, _ = ctx("solve", problem, "--query", *queries)
    assert code == 0 and out.startswith(f"{RULE}\nConfidence 9") and "Rivals" in out
    found = ctx.json("solve", problem, "--query", *queries)
    assert (found["rule"]["text"], found["backbone"], found["held_out_accuracy"]) == (RULE, "geometry", 100)
    assert [(each["path"], each["side"]) for each in found["queries"]] == [
        (str(queries[0]), "left"),
        (str(queries[1]), "right"),
    ]
    assert len(found["rivals"]) == 3 and all(each["probability"] > 0.9 for each in found["queries"])


SHEETS = {
    "published": lambda sheet: sheet,
    "light on dark": ImageOps.invert,
    "scanned": lambda sheet: ImageOps.colorize(
        ImageOps.expand(sheet, 40, "white").convert("L").resize((1400, 963)).rotate(0.7, fillcolor=255), "navy", "wheat"
    ),
}


@pytest.mark.parametrize("kind", SHEETS)
def test_sheets(ctx, sheet, kind):
    SHEETS[kind](sheet).save("sheet.png")
    assert ctx.json("solve", "sheet.png")["rule"]["text"] == RULE


def test_sides_as_folders_with_a_broken_file(ctx, problem, tmp_path):
    for number in range(11):
        (side := tmp_path / "mine" / ("Left" if number < 6 else "Right")).mkdir(parents=True, exist_ok=True)
        shutil.copy(problem / f"{number}.png", side)
    (side / "empty.png").touch()
    found = ctx.json("solve", "mine")
    assert found["rule"]["text"] == RULE and [each["path"] for each in found["skipped"]] == ["mine/Right/empty.png"]


def test_it_says_when_it_finds_no_rule(ctx, problem, tmp_path):
    (tmp_path / "same").mkdir()
    for number in range(12):
        shutil.copy(problem / f"{number % 6}.png", tmp_path / "same" / f"{number}.png")
    assert ctx("solve", "same").out.startswith("No rule found.")
    assert ctx.json("solve", "same", "--report", "none.html")["rule"] is None


def test_the_report_colours_the_objects(ctx, problem, panels, tmp_path):
    assert ctx("solve", problem, "--report", "rule.html").code == 0
    page = (tmp_path / "rule.html").read_text()
    assert RULE in page and page.count("data:image/jpeg") == 12 and str(problem.parent) not in page

    solution = ctx_bongard.solve((panels[:6], panels[6:12]))
    assert [len(solution.objects(image)[0]) for image in solution.left + solution.right] == [1] * 6 + [2] * 6
    pixels = np.asarray(highlighted(solution, solution.left[0]), int)
    coloured = Image.fromarray(pixels[..., 0] > pixels[..., 2] + 80).getbbox()
    assert np.array(coloured) * 98 / 400 == pytest.approx(ImageOps.invert(panels[0]).getbbox(), abs=2)


def test_classic_layouts_default_to_rules(ctx, problem):
    def measured(*flags):
        found = ctx.json("eval", problem.parent, *flags)
        return found["backbone"], list(dict.fromkeys(row["classifier"] for row in found["rows"]))

    assert measured() == ("geometry", ["rules"])
    assert measured("--classifier", "svm", "--classifier", "rules") == ("geometry", ["svm", "rules"])
    assert measured("--backbone", "pixels") == ("pixels", ["auto"])


def test_a_concept_of_diagrams(ctx, problem):
    files = [problem / f"{number}.png" for number in range(12)]
    ctx.json("learn", "--pos", *files[:6], "--neg", *files[6:], "--backbone", "geometry", "--out", "one.ctx")
    concept = ctx_core.load_concept("one.ctx")
    assert (concept.classifier.name, concept.names[0]) == ("rules", "one figure")
    one, two = concept(ctx_core.embed([problem.parent / "12.png", problem.parent / "13.png"], "geometry").features)[
        :, 1
    ]
    assert one > 0.9 and two < 0.1


def test_mistakes(ctx, problem, tmp_path):
    (tmp_path / "notes.png").write_text("no picture")
    for side in ("left", "right"):
        (tmp_path / "thin" / side).mkdir(parents=True)
        shutil.copy(problem / "0.png", tmp_path / "thin" / side)
    assert "does not exist" in ctx.error("solve", "nowhere")
    assert "Cannot read" in ctx.error("solve", "notes.png")
    assert "not one problem: it has 2 images" in ctx.error("solve", problem.parent)
    assert "not a sheet of twelve" in ctx.error("solve", problem / "0.png")
    assert "left side has fewer than two" in ctx.error("solve", "thin")
    assert "--backbone pixels has neither" in ctx.error("solve", problem, "--backbone", "pixels")
    assert "No image could be read" in ctx.error("solve", problem, "--query", "notes.png")
    assert "must end in .html" in ctx.error("solve", problem, "--report", "rule.png")


def test_a_published_problem(ctx, shared_data):
    assert ctx.json("solve", shared_data / "classic" / "p023")["rule"]["text"] == RULE
