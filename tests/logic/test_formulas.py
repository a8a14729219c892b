import copy
import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ctx_core.errors import CtxError
from ctx_logic import Atom, Exists, ForAll, FormulaError, Proposition, RuleLoss, Vocabulary, linear_margin, parse
from ctx_logic.formulas import syntax
from ctx_logic.formulas.syntax import Equal, ExactlyOne, ExactlyOneOf

quick = settings(max_examples=60, deadline=None, derandomize=True)
a, b, c, TRUE, FALSE = map(Atom, [*"abc", "true", "false"])
PLAIN = Vocabulary({"a": [], "b": [], "c": []})
PETS = Vocabulary(
    {"p": ["images", "animals"], "near": ["animals", "animals"]},
    {"animals": ["cat", "dog", "sea_lion"], "furry": ["sea_lion", "cat"], "none": []},
)


def formulas(atoms):
    def grow(parts):
        pairs = st.tuples(parts, parts)
        return st.one_of(
            parts.map(syntax.Not),
            st.lists(parts, min_size=2, max_size=3).map(tuple).map(syntax.And),
            st.lists(parts, min_size=2, max_size=3).map(tuple).map(syntax.Or),
            pairs.map(lambda pair: syntax.Implies(*pair)),
            pairs.map(lambda pair: syntax.Iff(*pair)),
            pairs.map(lambda pair: syntax.Xor(*pair)),
            st.lists(parts, min_size=1, max_size=3).map(tuple).map(ExactlyOneOf),
        )

    return st.recursive(atoms, grow, max_leaves=8)


def probability(formula, value, bound=None):
    """The product logic, one instance at a time. On 0 and 1 it is Boolean logic."""
    bound = bound or {}
    if formula in (TRUE, FALSE):
        return float(formula == TRUE)
    if isinstance(formula, Equal):
        return float(bound.get(formula.left, formula.left) == bound.get(formula.right, formula.right))
    if isinstance(formula, Atom):
        return value(formula.name, [bound.get(name, name) for name in formula.arguments])
    if isinstance(formula, syntax.Quantified):
        members = range(4) if formula.sort == "images" else PETS.members[formula.sort].names
        p = [probability(formula.body, value, bound | {formula.variable: member}) for member in members]
    else:
        p = [probability(child, value, bound) for child in formula.children]
    match formula:
        case syntax.Not():
            return 1 - p[0]
        case syntax.And() | ForAll():
            return math.prod(p)
        case syntax.Or() | Exists():
            return 1 - math.prod(1 - q for q in p)
        case syntax.Implies():
            return 1 - p[0] * (1 - p[1])
        case syntax.Xor():
            return (1 - p[0] * p[1]) * (1 - (1 - p[0]) * (1 - p[1]))
        case ExactlyOneOf() | ExactlyOne():
            return sum(math.prod(q if i == j else 1 - q for j, q in enumerate(p)) for i in range(len(p)))
    return (1 - p[0] * (1 - p[1])) * (1 - p[1] * (1 - p[0]))


def pet_tables():
    generator = torch.Generator().manual_seed(0)
    shapes = {"p": (4, 3), "near": (3, 3)}
    return {name: torch.randn(shape, generator=generator, dtype=torch.float64) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("not a and b or c", (~a & b) | c),
        ("a implies b implies c", a >> (b >> c)),
        ("a or b iff b -> c", (a | b).iff(b >> c)),
        ("¬a ∧ b → c", (~a & b) >> c),
        ("!a && b || c  # a comment", (~a & b) | c),
        ("NOT a AND b", ~a & b),
        ("a->b", a >> b),
        ("a or b xor c and a ^ b", a | b ^ c & a ^ b),
        ("xor XOR xor(xor) or exactly or one", Atom("xor") ^ Atom("xor")("xor") | Atom("exactly") | Atom("one")),
        ("x!=y=>x=z<=>!a", (~Equal("x", "y") >> Equal("x", "z")).iff(~a)),
        ("not exactly one of (a, b or c) and a", ~ExactlyOneOf((a, b | c)) & a),
        ("exactly one of in s: ∃!y: a", ExactlyOne("of", ExactlyOne("y", a), "s")),
        ("nothing or orange or in-law", Atom("nothing") | Atom("orange") | Atom("in-law")),
        ("'sea lion' and \"or\"", Atom("sea lion") & Atom("or")),
        ("forall x, y in s: a(x) or b(x, y)", ForAll("x", ForAll("y", a("x") | b("x", "y"), "s"))),
        ("a and exists x: b(x) implies c", a & Exists("x", b("x") >> c)),
    ],
)
def test_text_means_what_python_does(text, expected):
    assert parse(text) == expected


@quick
@given(formulas((st.text("ab -.'é#(", min_size=1, max_size=4) | st.just("xor")).map(Atom)))
def test_printing_and_parsing_are_inverse(formula):
    assert parse(str(formula)) == formula


@pytest.mark.parametrize(
    ("text", "column", "problem"),
    [
        ("forall x: p(x, cat) and", 24, "ends too soon"),
        ("forall x: p(x, cat))", 20, r"unexpected '\)'"),
        ("forall x: p(x, cat) $", 21, r"unexpected '\$'"),
        ("forall x: p(x, sea lion)", 20, "in quotes"),
        ("forall x: p(x, cta)", 16, "unknown member of animals 'cta'"),
        ("forall x: neer(x, x)", 11, "did you mean 'near'"),
        ("forall x: p(x)", 11, "takes 2 arguments"),
        ("p(x, cat)", 3, "not bound"),
        ("forall x: p(x, x)", 16, "ranges over images"),
        ("forall x in pets: near(x, x)", 13, "unknown sort"),
        ("forall x: exists x: p(x, cat)", 18, "already bound"),
        ("forall y: near(cat, dog)", 8, "never used"),
        ("2.5: forall x: p(x, cta)", 21, "unknown member"),
        ("cat = dog", 1, "neither 'cat' nor 'dog' is bound"),
        ("forall x, u: p(x, u) or x = u", 25, "ranges over images"),
    ],
)
def test_errors_point_at_the_column(text, column, problem):
    with pytest.raises(FormulaError, match=f"rules.txt, column {column}: .*{problem}") as caught:
        RuleLoss(text, PETS, source="rules.txt")
    assert str(caught.value).endswith("\n  " + " " * (column - 1) + "^")


def test_limits():
    assert parse("not " * 64 + "a").depth == 64
    assert parse("(" * 5000 + "a" + ")" * 5000) == a
    assert len(parse(" or ".join("a" * 3000)).parts) == 3000
    for text, problem in [("not " * 65 + "a", "64 deep"), ("a -> " * 3000 + "a", "64 deep"), ("a" * 20_001, "long")]:
        with pytest.raises(FormulaError, match=problem):
            parse(text)
    nested = "".join(f"forall v{n} in images: " for n in range(8)) + "p(v0, cat)"
    with pytest.raises(CtxError, match="100,000,000 instances"):
        RuleLoss(nested, PETS)({"p": torch.zeros(10, 3)})
    with pytest.raises(FormulaError, match="8 variables"):
        RuleLoss("forall w in images: " + nested, PETS)
    names = [f"n{n}" for n in range(60)]
    with pytest.raises(FormulaError, match="clauses"):
        Proposition(" iff ".join(names), names).clauses()


PIECES = ["forall", "exists", "x", "y", "in", "furry", ":", ",", "(", ")", "p", "near", "cat", "not", "or", "iff", '"']
PIECES += ["xor", "=", "!=", "exactly one", "of", "true", "2:"]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.one_of(st.text(max_size=20), st.lists(st.sampled_from(PIECES), max_size=14).map(" ".join)))
def test_any_text_compiles_or_is_refused_cleanly(text):
    try:
        loss = RuleLoss(text, PETS)(pet_tables())
    except CtxError as error:
        assert str(error).startswith("Formula")
    else:
        assert loss >= 0


PET_ATOMS = ["p(x, u)", "p(x, dog)", "near(u, v)", "near(v, u)", "near(u, u)", "near(cat, v)", "near(dog, cat)"]
PET_ATOMS += ["u = v", "v != cat", "dog = u", "x = x", "true", "false"]


@quick
@given(
    formulas(st.sampled_from(PET_ATOMS).map(parse)),
    st.permutations([("x", "images"), ("u", "animals"), ("v", "furry")]),
    st.tuples(*[st.sampled_from([ForAll, Exists, ExactlyOne])] * 3),
)
def test_compiled_formulas_match_the_product_logic(body, bindings, quantifiers):
    formula, tables = body | parse("p(x, cat)"), pet_tables()
    leaves = {name: table.clone().requires_grad_() for name, table in tables.items()}
    for (variable, sort), quantifier in zip(bindings, quantifiers, strict=True):
        formula = quantifier(variable, formula, sort)
    index = {name: n for n, name in enumerate(PETS.members["animals"].names)}
    expected = probability(formula, lambda name, at: float(tables[name][*(index.get(i, i) for i in at)].sigmoid()))
    rule = RuleLoss(formula, PETS)
    assert float(rule.truth(tables).sigmoid()) == pytest.approx(expected, rel=1e-6)
    assert math.exp(-rule(tables)) == pytest.approx(expected, rel=1e-6)
    if expected:
        assert torch.autograd.grad(rule(leaves), leaves["p"])[0].isfinite().all()


@quick
@given(formulas(st.sampled_from([a, b, c, TRUE, FALSE])))
def test_propositions_and_their_clauses_have_the_formulas_truth_table(formula):
    proposition = Proposition(str(formula), ["C", "unused", "A", "B"])
    clauses = proposition.clauses()
    for row in itertools.product([0, 1], repeat=3):
        world = dict(zip("abc", row, strict=True))
        expected = bool(probability(formula, lambda name, _, world=world: world[name]))
        signs = 2 * torch.tensor([world["c"], 0, world["a"], world["b"]]) - 1
        assert bool(proposition(30.0 * signs) > 0) == expected
        assert bool((clauses == signs).any(1).all()) == expected


@pytest.mark.parametrize(("margin", "logit"), [(0, 1.0986), (4, 4.0360), (8, 8.0007)])
def test_the_margin_lifts_or_and_implies_in_the_loss_only(margin, logit):
    zeros = dict.fromkeys("abc", torch.tensor(0.0, dtype=torch.float64))
    for formula in (a | b, a >> b):
        rule = RuleLoss(formula, PLAIN)
        assert float(rule(zeros, margin)) == pytest.approx(math.log1p(math.exp(-logit)), rel=1e-3)
        assert float(rule.satisfaction(zeros)) == pytest.approx(0.75)
    assert float(RuleLoss(a & b, PLAIN)(zeros, margin)) == pytest.approx(math.log(4))


def test_a_violated_rule_keeps_its_gradient():
    logits = torch.tensor([120.0, -120.0], requires_grad=True)
    loss = RuleLoss("a implies b", PLAIN)({"a": logits[0], "b": logits[1]})
    loss.backward()
    assert loss.item() == pytest.approx(120 - math.log(2))
    assert logits.grad.tolist() == pytest.approx([0.5, -0.5], rel=1e-5)


def test_empty_quantifiers():
    tables = pet_tables()
    empty = RuleLoss("forall u in none: near(u, u)", PETS, "mean")
    assert (empty(tables), empty.truth(tables), empty.satisfaction(tables)) == (0, math.inf, 1)
    assert RuleLoss("exists u in none: near(u, u)", PETS).truth(tables) == -math.inf


def test_a_rule_trains_a_network_and_survives_copying():
    rule = copy.deepcopy(RuleLoss("forall x: p(x, cat) and (p(x, cat) implies not p(x, 'Sea Lion'))", PETS, "mean"))
    logits = torch.zeros(5, 3, requires_grad=True)
    for _ in range(50):
        logits.data -= 5 * torch.autograd.grad(rule({"p": logits}, 1.0), logits)[0]
    assert logits.sign().tolist() == [[1, 0, -1]] * 5


def test_a_table_of_the_wrong_shape_is_refused():
    with pytest.raises(CtxError, match=r"shape \[4, 2\], not \[images=4, animals=3\]"):
        RuleLoss("forall x: p(x, cat)", PETS)({"p": torch.zeros(4, 2)})


def test_a_name_outranks_a_constant():
    logits = torch.tensor([2.0, -1.0])
    assert Proposition("true", ["True", "xor"])(logits) == pytest.approx(2)
    assert Proposition("xor xor false", ["True", "xor"])(logits) == pytest.approx(-1)
    vocabulary = Vocabulary({"true": [], "false": ["answers"]}, {"answers": ["true", "false"]})
    tables = {"true": logits[0], "false": logits}
    assert [RuleLoss(text, vocabulary).truth(tables) for text in ("true", "false(false)", "false")] == pytest.approx(
        [2, -1, -math.inf]
    )


def test_a_weight_scales_the_loss_only():
    tables = dict.fromkeys("abc", torch.tensor(0.0))
    rule = copy.deepcopy(RuleLoss("2.5: a or b", PLAIN, weight=2))
    assert (float(rule(tables)), float(rule.satisfaction(tables))) == pytest.approx((-5 * math.log(0.75), 0.75))
    assert RuleLoss("0: a and false", PLAIN)(tables) == RuleLoss("0: false", PLAIN)(tables) == 0
    for text in ("-1: a", "1e999: a"):
        with pytest.raises(FormulaError, match="a weight is a finite number"):
            RuleLoss(text, PLAIN)


def test_pythons_own_and_is_refused():
    with pytest.raises(TypeError, match="Use &"):
        bool(a)


def test_the_margin_falls_in_a_line_then_stays():
    assert [linear_margin(epoch, 8, 2, 3) for epoch in range(5)] == [8, 6, 4, 2, 2]
    assert linear_margin(0, 8, 2, 0) == 2
