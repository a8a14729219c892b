from .concept_rules import combine
from .formulas.compiler import RuleLoss
from .formulas.connectives import all_of, any_of, linear_margin
from .formulas.parser import parse
from .formulas.propositions import Proposition
from .formulas.syntax import Atom, Exists, ForAll, Formula, FormulaError
from .formulas.vocabulary import Vocabulary
from .rules.base import Rule
from .rules.knowledge import Knowledge
from .zeroshot.ablation import ablate

__all__ = [
    "Atom",
    "Exists",
    "ForAll",
    "Formula",
    "FormulaError",
    "Knowledge",
    "Proposition",
    "Rule",
    "RuleLoss",
    "Vocabulary",
    "ablate",
    "all_of",
    "any_of",
    "combine",
    "linear_margin",
    "parse",
]
