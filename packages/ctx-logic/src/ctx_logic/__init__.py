"""Differentiable logic rules and zero-shot learning. The names here load on first use, since most need torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctx_logic.formulas.compiler import RuleLoss
    from ctx_logic.formulas.connectives import all_of, any_of, linear_margin
    from ctx_logic.formulas.parser import parse
    from ctx_logic.formulas.propositions import Proposition
    from ctx_logic.formulas.syntax import Atom, Exists, ForAll, Formula, FormulaError
    from ctx_logic.formulas.vocabulary import Vocabulary

_MODULES = {
    "formulas.compiler": ["RuleLoss"],
    "formulas.connectives": ["all_of", "any_of", "linear_margin"],
    "formulas.parser": ["parse"],
    "formulas.propositions": ["Proposition"],
    "formulas.syntax": ["Atom", "Exists", "ForAll", "Formula", "FormulaError"],
    "formulas.vocabulary": ["Vocabulary"],
}
__all__ = [
    "Atom",
    "Exists",
    "ForAll",
    "Formula",
    "FormulaError",
    "Proposition",
    "RuleLoss",
    "Vocabulary",
    "all_of",
    "any_of",
    "linear_margin",
    "parse",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
