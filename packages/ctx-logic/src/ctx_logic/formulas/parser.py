"""Formulas from text."""

import functools
import re
from typing import Any, cast

import lark

from ctx_logic.formulas import syntax
from ctx_logic.formulas.syntax import Formula, FormulaError, Name

MAX_LENGTH = 20_000
WEIGHT = re.compile(r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*:", re.IGNORECASE)

# Loosest first. A quantifier reaches as far to the right as it can; `implies` groups to the right.
# `xor` and the words of `exactly one of` are keywords only where no name could stand.
GRAMMAR = rf"""
?formula: conditional | conditional _IFF formula -> iff
?conditional: disjunction | disjunction _IMPLIES conditional -> implies
?disjunction: parity (_OR parity)*
?parity: conjunction | parity (_XOR | XOR) conjunction -> xor
?conjunction: unary (_AND unary)*
?unary: atom | "(" formula ")" | _NOT unary -> negation
      | name _EQUAL name -> equal
      | name _UNEQUAL name -> unequal
      | _ONE_OF "(" formula ("," formula)* ")" -> exactly_one_of
      | _ONE binding ":" formula -> exactly_one
      | _FORALL binding ("," binding)* ":" formula -> forall
      | _EXISTS binding ("," binding)* ":" formula -> exists
binding: name (_IN name)?
atom: name ("(" name ("," name)* ")")?
name: NAME | STRING | XOR

_IFF.2: /iff(?![\w.+-])|<->|<=>|↔|⇔/i
_IMPLIES.2: /implies(?![\w.+-])|->|=>|→|⇒/i
_ONE_OF.4: /exactly\s+one\s+of(?=\s*\()/i
_ONE.3: /exactly\s+one(?![\w.+-])|exists!|∃!/i
_UNEQUAL.3: /!=|≠/
_EQUAL: /==?/
XOR.2: /xor(?![\w.+-])/i
_XOR: /[⊕⊻^]/
_OR.2: /or(?![\w.+-])|\|\|?|\u2228/i
_AND.2: /and(?![\w.+-])|&&?|∧/i
_NOT.2: /not(?![\w.+-])|[~!¬]/i
_FORALL.2: /forall(?![\w.+-])|∀/i
_EXISTS.2: /exists(?![\w.+-])|∃/i
_IN.2: /in(?![\w.+-])|∈/i
NAME: /{syntax.BARE_NAME}/
STRING: /"[^"]+"|'[^']+'|“[^”]+”/
%ignore /\s+/
%ignore /#[^\n]*/
"""
SPOKEN = {"NAME": "a name", "STRING": "a name", "LPAR": "'('", "RPAR": "')'", "COMMA": "','", "COLON": "':'"}
SPOKEN |= {"_EQUAL": "'='", "_UNEQUAL": "'!='", "_ONE": "'exactly one'", "_ONE_OF": "'exactly one'"}
UNSPOKEN = {"$END", "XOR"}  # the word is expected as a name or as `_XOR`, which say it


def _quantify(quantifier: type[syntax.Quantified], *parts: Any) -> Formula:
    *bindings, body = parts
    for variable, sort in reversed(bindings):
        body = quantifier(variable, body, sort)
    return body


@lark.v_args(inline=True)
class _Builder(lark.Transformer):
    negation, implies, iff, equal = syntax.Not, syntax.Implies, syntax.Iff, syntax.Equal
    forall = staticmethod(functools.partial(_quantify, syntax.ForAll))
    exists = staticmethod(functools.partial(_quantify, syntax.Exists))
    exactly_one = staticmethod(functools.partial(_quantify, syntax.ExactlyOne))

    def name(self, token: lark.Token) -> Name:
        name = Name(token[1:-1] if token.type == "STRING" else token.value)
        name.position = token.start_pos
        return name

    def atom(self, name: Name, *arguments: Name) -> Formula:
        return syntax.Atom(name, arguments)

    def conjunction(self, *parts: Formula) -> Formula:
        return syntax.And(parts)

    def disjunction(self, *parts: Formula) -> Formula:
        return syntax.Or(parts)

    def xor(self, *parts: Any) -> Formula:
        return syntax.Xor(parts[0], parts[-1])  # the word, unlike the signs, is passed too

    def unequal(self, left: Name, right: Name) -> Formula:
        return ~syntax.Equal(left, right)

    def exactly_one_of(self, *parts: Formula) -> Formula:
        return syntax.ExactlyOneOf(parts)

    def binding(self, variable: Name, sort: Name | None = None) -> tuple[Name, Name | None]:
        return variable, sort


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(GRAMMAR, start="formula", parser="lalr", lexer="basic", transformer=_Builder())


def split_weight(text: str) -> tuple[float, str]:
    """The weight of `0.5: a implies b`, or 1, and the text with blanks in its place, so that columns stay."""
    found = WEIGHT.match(text)
    return (float(found[1]), " " * found.end() + text[found.end() :]) if found else (1.0, text)


def parse(text: str, source: str = "Formula") -> Formula:
    """`parse("forall x: cat(x) implies not dog(x)")`. An error names the `source` and points at the column."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"{source}: it is over {MAX_LENGTH:,} characters long. Split it into several rules.")
    try:
        return cast(Formula, _parser().parse(text))
    except lark.UnexpectedCharacters as error:
        problem = FormulaError(
            f"unexpected {error.char!r}. Put unusual names in a pair of quotes.", error.pos_in_stream
        )
    except lark.UnexpectedToken as error:
        ended = error.token.type == "$END"
        accepted = error.accepts or error.expected
        wanted = ", ".join(sorted({SPOKEN.get(t, f"'{t.strip('_').lower()}'") for t in set(accepted) - UNSPOKEN}))
        found = "the formula ends too soon" if ended else f"unexpected {error.token.value[:40]!r}"
        advice = " Put a name with spaces in quotes." if error.token.type == "NAME" else ""
        position = len(text.rstrip()) if ended else error.token.start_pos
        problem = FormulaError(f"{found}. Expected one of: {wanted}.{advice}", position)
    except FormulaError as error:
        problem = error
    raise problem.pointing_into(text, source)
