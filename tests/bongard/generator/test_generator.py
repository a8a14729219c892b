import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctx_bongard.generator.abstract import NOVEL_ATTRIBUTE
from ctx_bongard.generator.canvas import render
from ctx_bongard.generator.facts import Facts
from ctx_bongard.generator.generator import SPLITS, ProblemGenerator
from ctx_bongard.generator.scene_traits import TRAITS
from ctx_bongard.generator.shapes import read_shapes
from ctx_bongard.generator.strokes import Style, trace
from ctx_core.errors import CtxError

quick = settings(max_examples=30, derandomize=True, deadline=None)
indices = st.integers(0, 10**9)


@pytest.fixture(scope="module")
def generator():
    return ProblemGenerator()


def strokes(picture):
    return [stroke for figure in picture.marks for stroke in figure.program]


def test_a_problem_depends_on_seed_split_and_index_alone(generator):
    problem = generator.problem("train", 5)
    generator.problem("train", 6)
    assert ProblemGenerator().problem("train", 5) == problem
    assert ProblemGenerator(seed=1).problem("train", 5) != problem
    assert generator.problem("val", 5) != problem


@quick
@given(st.sampled_from(list(SPLITS)), indices)
def test_figures_stay_on_the_canvas(generator, split, index):
    problem = generator.problem(split, index)
    assert len(problem.positives) == len(problem.negatives) == 7
    for picture in problem.positives + problem.negatives:
        page = render(picture.marks, 128)
        assert page.min() < 200
        assert min(page[[0, -1]].min(), page[:, [0, -1]].min()) == 255


@quick
@given(st.sampled_from(["train", "val", "test_ff"]), indices)
def test_free_form_negatives_differ_in_one_stroke(generator, split, index):
    problem = generator.problem(split, index, "ff")
    concept = strokes(problem.positives[0])
    assert (len(concept) == 9) == (split == "test_ff")
    assert all(strokes(picture) == concept for picture in problem.positives)
    for picture in problem.negatives:
        assert sum(a != b for a, b in zip(strokes(picture), concept, strict=True)) == 1


@quick
@given(indices)
def test_basic_negatives_swap_one_shape_within_its_group(generator, index):
    problem = generator.problem("train", index, "bd")
    (concept,) = {picture.shapes for picture in problem.positives}
    for picture in problem.negatives:
        ((old, new),) = [(a, b) for a, b in zip(concept, picture.shapes, strict=True) if a != b]
        assert generator.shapes[old].group == generator.shapes[new].group


def test_held_out_pairs_of_shapes_never_train(generator):
    few = generator.shapes[:45]  # 990 pairs, so that chance would give many in common

    def pairs(split, seed):
        source = ProblemGenerator(few, seed)
        return {frozenset(source.problem(split, index, "bd").positives[0].shapes) for index in range(120)}

    assert not pairs("test_bd", 0) & (pairs("train", 1) | pairs("val", 2))


@quick
@given(st.sampled_from(["train", "val", "test_hd_comb", "test_hd_novel"]), indices)
def test_abstract_negatives_lack_exactly_one_attribute(generator, split, index):
    problem = generator.problem(split, index, "hd")
    concept = problem.concept.split("-")
    assert (NOVEL_ATTRIBUTE in concept) == (split == "test_hd_novel")
    assert len({picture.shapes for picture in problem.positives}) == 7
    for pictures, missing in ((problem.positives, 0), (problem.negatives, 1)):
        for picture in pictures:
            assert [generator.shapes[picture.shapes[0]].attributes[name] for name in concept].count(False) == missing
            assert "exist_triangle" not in concept or Style.TRIANGLE not in {s.style for s in strokes(picture)}


def test_the_publishers_tables_give_their_220_concepts(shared_data):
    generator = ProblemGenerator(read_shapes(shared_data / "logo-tables"))
    concepts = generator.abstract.concepts
    assert len(generator.shapes) == 627
    assert len(set().union(*concepts.values())) == sum(map(len, concepts.values())) == 220
    assert (len(concepts["test_hd_comb"]), len(concepts["test_hd_novel"])) == (20, 16)
    assert ("balanced_two", "exist_regular") in concepts["test_hd_comb"]
    gaps = [abs(trace(shape.program)[-1]) for shape in generator.shapes if shape.attributes["closed_shape"]]
    assert np.quantile(gaps, 0.99) < 0.03


@quick
@given(indices)
def test_scenes_have_traits_between_zero_and_one(generator, index):
    problem = generator.problem("train", index, "scene")
    traits = np.array([picture.traits for picture in problem.positives + problem.negatives])
    assert traits.shape == (14, sum(TRAITS.values()))
    assert 0 <= np.nanmin(traits) <= np.nanmax(traits) <= 1
    if problem.concept.startswith("count"):
        counts = [
            {min(len(p.marks), 6) + (len(p.marks) > 10) for p in side}
            for side in (problem.positives, problem.negatives)
        ]
        assert problem.concept == "-".join(f"count{count - 1}" for (count,) in counts)


def test_facts_leave_out_the_novel_attribute_and_count_strokes(generator):
    facts = Facts(generator.shapes)
    assert facts.widths["attributes"] == len(generator.abstract.attributes) - 1
    free_form, abstract = (generator.problem("train", 0, family).positives[0] for family in ("ff", "hd"))
    shapes, _, counts, *_ = np.split(facts([free_form, abstract]), np.cumsum(list(facts.widths.values()))[:-1], axis=1)
    assert counts[0, :10].sum() == len(strokes(free_form))
    assert np.isnan(shapes[0]).all()
    assert shapes[1].argmax() == abstract.shapes[0]


def test_mistaken_splits_and_families_are_named(generator):
    with pytest.raises(CtxError, match="Did you mean test_ff"):
        generator.problem("test_f", 0)
    with pytest.raises(CtxError, match="no family 'hd'"):
        generator.problem("test_ff", 0, "hd")
