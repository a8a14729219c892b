"""Free-form problems: the positives share a random program, and each negative changes one of its strokes."""

from random import Random

from ctx_bongard.generator.problem import SIDE, DrawnProblem, Picture, pose
from ctx_bongard.generator.strokes import Program, Stroke, Style

SCALES = (80.0, 140.0)
SEEN_LENGTHS = ((4,), (5,), (6,), (7,), (8,), (3, 3), (2, 5), (3, 4), (3, 5), (4, 4))
HELD_OUT_LENGTHS = ((9,), (4, 5))

LINE, ARC = Stroke(0, 1.0), Stroke(0, 0.5, 90)
MOTIFS: tuple[Program, ...] = (
    (LINE,),
    (ARC,),
    (LINE, Stroke(90, 1.0)),
    (ARC,) * 2,
    (LINE, *[Stroke(120, 1.0)] * 2),
    (LINE, *[Stroke(90, 1.0)] * 3),
    (ARC,) * 4,
)
STYLES = tuple(Style)


def free_form_problem(split: str, rng: Random) -> DrawnProblem:
    """Programs of nine strokes appear in the test split alone."""
    lengths = rng.choice(HELD_OUT_LENGTHS if split == "test_ff" else SEEN_LENGTHS)
    concept = [random_program(length, rng) for length in lengths]
    negatives: list[list[Program]] = []
    while len(negatives) < SIDE:
        changed = list(concept)
        which = rng.randrange(len(concept))
        changed[which] = change_one_stroke(concept[which], rng)
        if changed not in negatives:
            negatives.append(changed)
    return DrawnProblem(
        "ff",
        "nact" + "_".join(map(str, lengths)),
        tuple(Picture(pose(concept, SCALES, rng)) for _ in range(SIDE)),
        tuple(Picture(pose(programs, SCALES, rng)) for programs in negatives),
    )


def change_one_stroke(program: Program, rng: Random) -> Program:
    """Swap a line and an arc, or change a style, or a turn by more than 45 degrees."""
    change = rng.choice(("kind", "style", "turn"))
    index = rng.randrange(change == "turn", len(program))  # The first turn only rotates the figure.
    old = program[index]
    if change == "kind":
        new = (LINE if old.sweep else ARC)._replace(turn=old.turn, style=old.style)
    elif change == "style":
        new = old._replace(style=rng.choice([style for style in STYLES if style != old.style]))
    else:
        new = old._replace(turn=(old.turn + rng.randrange(60, 301, 30)) % 360)
    return (*program[:index], new, *program[index + 1 :])


def random_program(length: int, rng: Random) -> Program:
    strokes: list[Stroke] = []
    while len(strokes) < length:
        strokes += rng.choice([motif for motif in MOTIFS if len(motif) <= length - len(strokes)])
    return tuple(stroke._replace(style=rng.choice(STYLES)) for stroke in strokes)
