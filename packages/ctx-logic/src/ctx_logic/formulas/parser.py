"""Formulas from text."""

import functools
from typing import Any

import lark

from ctx_logic.formulas import syntax
from ctx_logic.formulas.syntax import Formula, FormulaError, Name

MAX_LENGTH = 20_000

# Loosest first. A quantifier reaches as far to the right as it can; `implies` groups to the right.
GRAMMAR = rf"""
?formula: conditional | conditional _IFF formula -> iff
?conditional: disjunction | disjunction _IMPLIES conditional -> implies
?disjunction: conjunction (_OR conjunction)*
?conjunction: unary (_AND unary)*
?unary: atom | "(" formula ")" | _NOT unary -> negation
      | _FORALL binding ("," binding)* ":" formula -> forall
      | _EXISTS binding ("," binding)* ":" formula -> exists
binding: name (_IN name)?
atom: name ("(" name ("," name)* ")")?
name: NAME | STRING

_IFF.2: /iff(?![\w.+-])|<->|<=>|↔|⇔/i
_IMPLIES.2: /implies(?![\w.+-])|->|=>|→|⇒/i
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
Binding = tuple[str, str | None]


@lark.v_args(inline=True)
class _Builder(lark.Transformer):
    negation, implies, iff = syntax.Not, syntax.Implies, syntax.Iff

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

    def binding(self, variable: Name, sort: Name | None = None) -> Binding:
        return variable, sort

    def forall(self, *parts: Any) -> Formula:
        return _quantify(syntax.ForAll, parts[:-1], parts[-1])

    def exists(self, *parts: Any) -> Formula:
        return _quantify(syntax.Exists, parts[:-1], parts[-1])


def _quantify(quantifier: type[syntax.Quantified], bindings: tuple[Binding, ...], body: Formula) -> Formula:
    for variable, sort in reversed(bindings):
        body = quantifier(variable, body, sort)
    return body


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(GRAMMAR, start="formula", parser="lalr", lexer="basic", transformer=_Builder())


def parse(text: str, source: str = "Formula") -> Formula:
    """`parse("forall x: cat(x) implies not dog(x)")`. An error names the `source` and points at the column."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"{source}: it is over {MAX_LENGTH:,} characters long. Split it into several rules.")
    try:
        formula: Any = _parser().parse(text)
        return formula
    except lark.UnexpectedCharacters as error:
        problem = FormulaError(
            f"unexpected {error.char!r}. Put unusual names in a pair of quotes.", error.pos_in_stream
        )
    except lark.UnexpectedToken as error:
        ended = error.token.type == "$END"
        accepted = error.accepts or error.expected
        wanted = ", ".join(sorted({SPOKEN.get(t, f"'{t.strip('_').lower()}'") for t in accepted if t != "$END"}))
        found = "the formula ends too soon" if ended else f"unexpected {error.token.value[:40]!r}"
        advice = " Put a name with spaces in quotes." if error.token.type == "NAME" else ""
        position = len(text.rstrip()) if ended else error.token.start_pos
        problem = FormulaError(f"{found}. Expected one of: {wanted}.{advice}", position)
    except FormulaError as error:
        problem = error
    raise problem.pointing_into(text, source)
