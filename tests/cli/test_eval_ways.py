import csv
from pathlib import Path

import pytest

from ctx_cli.render.latex import escaped

QUICK = ("--backbone", "pixels", "--episodes", 12)


def read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_the_files_agree_with_the_table(ctx, photos):
    flags = ("--ways", 3, "--shots", "1-2", "--seed", "0-1", "--classifier", "knn", "--classifier", "gda", *QUICK)
    files = ("--csv", "rows.csv", "--latex", "table.tex", "--per-episode", "each.csv", "--report", "page.html")
    rows = ctx.json("eval", photos, *flags, *files)["rows"]
    assert [float(row["accuracy"]) for row in read("rows.csv")] == pytest.approx([r["accuracy"] for r in rows], 1e-5)
    own = [each for each in read("each.csv") if (each["classifier"], each["shots"]) == ("knn", "1")]
    assert sum(int(each["correct"]) for each in own) / (24 * 45) == pytest.approx(rows[0]["accuracy"] / 100)
    latex = Path("table.tex").read_text()
    assert r"Classifier & Norm & 1-shot & 2-shot \\" in latex and f"{rows[0]['accuracy']:.1f}" in latex

    assert "from the best" in ctx("eval", photos, *flags, *files).out
    Path("table.tex").write_text(latex + "% mine")
    assert "--force" in ctx.error("eval", photos, *flags, *files)


def test_a_users_text_stays_text_in_latex():
    assert escaped("[a]_b\n\n\\input{x} 5% --y") == r"{[}a{]}\_b \textbackslash{}input\{x\} 5\% -{}-y"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ways 7", "need 7 classes, and there are 6. Lower --ways"),
        ("--ways 1", "from 2 up"),
        ("--ways some", "neither a number nor all"),
        ("--union 4", "2 ways of 4 classes each"),
        ("--ways 3 --shots 2,3", "single numbers"),
        ("--ways 3 --shots 20 --queries 9", "has 24 usable images, and an episode needs 29"),
        ("--queries 20", "6 supports and 20 --queries"),
        ("--class-names", "--class-names needs --ways"),
        ("--ways 3 --class-names --prompt photo", "--prompt must be a sentence with {}"),
        ("--ways 3 --class-names --classifier text", "a backbone that reads text"),
        ("--csv same --latex same", "the same path"),
    ],
)
def test_mistakes(ctx, photos, flags, message):
    assert message in ctx.error("eval", photos, *flags.split(), *QUICK)
