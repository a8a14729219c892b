"""The Python names that the docs and the example plugin of commit aac99c8 show."""

import pkgutil

import pytest

NAMES = {
    "ctx_core": """Backbone Classes Classifier ConceptClassifier CtxError Dataset Job LoopSettings Model Protocol
        ReadOptions Reader Report Run Runtime Task Trainer embed evaluate fit learn load_run predict setting train""",
    "ctx_core.features.embed": "with_features",
    "ctx_core.hooks": "Factory hookimpl lazy",
    "ctx_core.images": "images_in",
    "ctx_core.results": "Table",
    "ctx_core.testing": "check_backbone check_classifier check_reader",
    "ctx_logic": "Atom Exists ForAll Knowledge Proposition Rule RuleLoss Vocabulary combine linear_margin parse",
    "ctx_logic.rules.base": "Rule",
    "ctx_logic.rules.knowledge": "Knowledge",
    "ctx_ops": "build_info clause_scores inside margin_or prototype_scores reference standardize svm_fit",
}


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    assert [name for name in NAMES[module].split() if not hasattr(pkgutil.resolve_name(module), name)] == []
