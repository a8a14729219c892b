"""`Proposition` against the enumeration of every world in float64."""

import itertools
import math
import random

import pytest
import torch

from ctx_core.errors import CtxError
from ctx_logic import FormulaError, Proposition
from ctx_logic.formulas import propositions

NAMES = list("abcdefgh")
GROUPINGS = [[], [range(8)], [[5, 0, 2], [3, 7]], [[1], [2, 3, 4, 6]]]
PYTHON = {"and": "and", "or": "or", "implies": "<=", "iff": "==", "xor": "!="}


def random_rule(rng, depth=4):
    """The same rule in the project's syntax and in Python's."""
    if not depth or rng.random() < 0.15:
        return (rng.choice(NAMES if rng.random() < 0.9 else ["True", "False"]),) * 2
    if rng.random() < 0.15:
        texts, pythons = zip(*(random_rule(rng, depth - 1) for _ in range(rng.randint(1, 3))), strict=True)
        return f"exactly one of ({', '.join(texts)})", f"({' + '.join(pythons)} == 1)"
    (left, py_left), (right, py_right) = random_rule(rng, depth - 1), random_rule(rng, depth - 1)
    word, sign = rng.choice(list(PYTHON)), rng.choice(["", "not "])
    return f"({sign}({left} {word} {right}))", f"({sign}({py_left} {PYTHON[word]} {py_right}))"


def enumerated(python, logits, groups):
    free = [column for column in range(8) if not any(column in group for group in groups)]
    options = [[(None, -logits[:, c]), (c, logits[:, c])] for c in free]
    options = [[(c, torch.nn.functional.logsigmoid(x)) for c, x in option] for option in options]
    options += [list(zip(group, logits[:, list(group)].log_softmax(1).T, strict=True)) for group in groups]
    sides = {side: [torch.full((len(logits),), -math.inf).double()] for side in (True, False)}
    code = compile(python, "rule", "eval")
    for world in itertools.product(*options):
        true = {column for column, _ in world}
        sides[eval(code, {name: c in true for c, name in enumerate(NAMES)})].append(sum(log for _, log in world))
    return torch.stack(sides[True]).logsumexp(0) - torch.stack(sides[False]).logsumexp(0)


@pytest.mark.parametrize("groups", GROUPINGS)
def test_random_rules_have_the_enumerated_logit_and_gradient(groups):
    rng, scales = random.Random(0), torch.tensor([0, 1, 1, 10, 100, 1e4])[:, None]
    logits = (torch.randn(6, 8, generator=torch.Generator().manual_seed(0)) * scales).double().requires_grad_()
    for _ in range(25):
        text, python = random_rule(rng)
        rule, expected = Proposition(text, NAMES, exclusive=groups), enumerated(python, logits, groups)
        torch.testing.assert_close(rule(logits), expected, rtol=1e-9, atol=1e-9)
        torch.testing.assert_close(rule(logits.float()), expected.float(), rtol=1e-5, atol=1e-4)
        if expected.isfinite().all():
            torch.testing.assert_close(*(torch.autograd.grad(y.sum(), logits)[0] for y in (rule(logits), expected)))


@pytest.mark.parametrize("groups", GROUPINGS)
def test_infinite_logits_are_the_limit_of_large_ones(groups):
    rng = random.Random(1)
    logits = torch.tensor([rng.choices([-math.inf, math.inf, -1.0, 0.5], k=8) for _ in range(40)]).double()
    logits.requires_grad_()
    for _ in range(15):
        text, python = random_rule(rng)
        found = Proposition(text, NAMES, exclusive=groups)(logits)
        expected = enumerated(python, logits.detach().clamp(-1e4, 1e4), groups)
        torch.testing.assert_close(found, expected.where(expected.abs() < 1e3, expected * math.inf))
        assert torch.autograd.grad(found.sigmoid().sum(), logits)[0].isfinite().all()


@pytest.mark.parametrize(
    ("text", "independent", "exclusive"),
    [
        ("a or a", 1 / 2, 1 / 3),
        ("a iff b", 1 / 2, 1 / 3),
        ("a and b", 1 / 4, 0),
        ("a and not b", 1 / 4, 1 / 3),
        ("a or b or c", 7 / 8, 1),
        ("(a and b) or (a and c)", 3 / 8, 0),
        ("a and not a", 0, 0),
        ("a xor b", 1 / 2, 2 / 3),
        ("exactly one of (a, b, c)", 3 / 8, 1),
        ("exactly one of (a, a)", 0, 0),
        ("a implies (b implies a)", 1, 1),
    ],
)
def test_even_odds(text, independent, exclusive):
    found = [Proposition(text, "abc", exclusive=groups)(torch.zeros(3)).sigmoid() for groups in ([], [range(3)])]
    assert found == pytest.approx([independent, exclusive], rel=1e-6, abs=0)


def test_any_shape_and_dtype_in_any_number_of_passes(monkeypatch):
    monkeypatch.setattr(propositions, "ROWS_PER_PASS", 4)
    rule, logits = Proposition("b or b", "ab"), torch.arange(30).reshape(3, 5, 2)
    for dtype in (torch.int64, torch.bfloat16, torch.float32):
        torch.testing.assert_close(rule(logits.to(dtype)), logits[..., 1].float())
    assert rule(torch.zeros(0, 2)).shape == (0,)


def test_long_rules_are_exact():
    names = [f"{letter}{n}" for letter in "ab" for n in range(600)]
    zeros = torch.zeros(1200, dtype=torch.float64)
    nothing = Proposition(f"not ({' or '.join(names)})", names)
    assert float(nothing(zeros)) == pytest.approx(-1200 * math.log(2))
    pairs = " or ".join(f"a{n} and b{n}" for n in range(200))
    assert float(Proposition(pairs, names)(zeros)) == pytest.approx(-200 * math.log(0.75))
    same_class = Proposition(pairs, names, exclusive=[range(200), range(600, 800)])
    assert float(same_class(zeros).sigmoid()) == pytest.approx(1 / 200)


@pytest.mark.parametrize(("count", "limit"), [(14, "20,000 edges"), (60, "200,000 steps")])
def test_a_rule_past_the_limit_is_refused(count, limit):
    names = [f"{letter}{n}" for letter in "ab" for n in range(count)]
    text = f"({' or '.join(names)}) and ({' or '.join(f'a{n} and b{n}' for n in range(count))})"
    with pytest.raises(FormulaError, match=f"^--rule: .*{limit}"):
        Proposition(text, names, "--rule")


def test_mistakes_are_named():
    for groups in ([[0, 1], [1]], [[0, 2]], [["a", "b"]]):
        with pytest.raises(CtxError, match="indices of the 2 names"):
            Proposition("a", "ab", exclusive=groups)
    with pytest.raises(CtxError, match=r"shape \[4\], not \[..., 2\]"):
        Proposition("a", "ab")(torch.zeros(4))
    with pytest.raises(FormulaError, match="column 6: use only names"):
        Proposition("a or b(x)", "ab")
    with pytest.raises(FormulaError, match="use iff or xor"):
        Proposition("a != b", "ab")
