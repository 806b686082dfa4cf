"""A Model as `.bp` text that reads back with the same meaning."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, localcontext
from itertools import groupby
from unicodedata import normalize

import sympy as sp

from bpproof.model import nodes, statements
from bpproof.model.functions import ROW_OF_CLASS
from bpproof.model.model import Model
from bpproof.model.statements import Claim, Loop, Statement
from bpproof.model.text import SUM, text
from bpproof.write.renaming import Renaming, is_compound, parts, rebuilt

WIDTH = 100
_NAME = re.compile(r"[^\W\d][\w\u0300-\u036f]*")
_KEYWORDS = {"for", "in", "if", "and", "or", "None"}


def source(model: Model) -> str:
    """Names that a file could not hold, or would read as something else, are changed."""
    declared = _declared(model)
    blocks = [[f"title {_label(model.title, '#')}"]] if model.title.strip() else []
    for kind, group in groupby(model.statements, key=_paragraph):
        lines = [_Writer.of(statement, declared).statement() for statement in group]
        blocks += [[line] for line in lines] if kind is Claim and any("\n" in line for line in lines) else [lines]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def statement_text(model: Model, statement: Statement) -> str:
    return _Writer.of(statement, _declared(model)).statement()


def value_text(value: statements.Values) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value))}]"
    places = value.denominator.bit_length()
    if 10**places % value.denominator:
        return str(value)
    with localcontext(prec=value.numerator.bit_length() + places + 1):
        return format(Decimal(value.numerator) / value.denominator, "f")


def expressions_of(statement: Statement) -> list[sp.Basic]:
    """All the SymPy in a statement, in the order of its fields."""
    found: list[sp.Basic] = []
    pending = [value for name, value in vars(statement).items() if name != "spans"]
    for value in pending:
        if isinstance(value, sp.Basic):
            found.append(value)
        elif isinstance(value, tuple) and not isinstance(statement, statements.Declaration):
            pending += value
    if isinstance(statement, statements.Declaration):
        found += [*statement.shape, *(part for loop in statement.loops for part in loop)]
    return found


def variables_of(statement: Statement) -> list[sp.Symbol]:
    """The indices and parameters that a statement introduces."""
    own = [*getattr(statement, "indices", ()), *getattr(statement, "parameters", ())]
    return [loop.variable for loop in statement.loops] + own


def _paragraph(statement: Statement) -> type:
    return type(statement) if isinstance(statement, (Claim, statements.Definition)) else Statement


def _label(label: str, forbidden: str) -> str:
    """A file has no escapes, so a character that would end or hide the label gives way to its full-width twin."""
    label = " ".join(label.split())
    return "".join(
        chr(ord(c) + 0xFEE0) if c in forbidden or (i == 0 and c in "=[{") else c for i, c in enumerate(label)
    )


def _readable(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name == normalize("NFC", name) and name not in _KEYWORDS


def _declared(model: Model) -> dict[str, str]:
    """What each name of the model is called in the file."""
    introduced = {s.name: s for s in model.statements if isinstance(s, statements.Introduction)}
    used = list(parts(e for statement in model.statements for e in expressions_of(statement)))
    called = {word for e in used if (word := _word(e))}
    names: dict[str, str] = {}
    for name, statement in introduced.items():
        hides = name in called if isinstance(statement, statements.Function) else False
        new = name
        if hides or (name == "pi" and sp.pi in used) or not _readable(name):
            new = re.sub(r"\W|^(?=\d)", "_", normalize("NFC", name)) + "_"
            while new in introduced or new in names.values():
                new += "_"
        names[name] = new
    return names


def _word(e: sp.Basic) -> str:
    """The built-in that the text of this node calls."""
    if type(e) in ROW_OF_CLASS:
        return ROW_OF_CLASS[type(e)].name
    return "exp" if e is sp.E else "sqrt" if e.is_Pow and e.exp is sp.S.Half else getattr(e, "word", "")


def _in_the_language(e: sp.Basic) -> sp.Basic:
    """Respell what only Python can build, or a file would read in another way."""
    if e is sp.true or e is sp.false:
        return sp.Basic.__new__(sp.Eq if e else sp.Ne, sp.S.Zero, sp.S.Zero)
    if e.is_Float:
        size = nodes.Decimal(repr(abs(float(e))))
        return nodes.unevaluated(sp.Mul, [sp.S.NegativeOne, size]) if e < 0 else size
    if not is_compound(e):
        return e
    if isinstance(e, nodes.Where) and e.args[0] in (sp.true, sp.false):
        return _in_the_language(e.args[1 if e.args[0] else 2])
    args = [_in_the_language(arg) for arg in e.args]
    if isinstance(e, (nodes.Maximum, nodes.Minimum)):
        if len(args) == 1:
            return args[0]
        # `max(k, x[k])` would run over k.
        subscripts = {i for entry in parts(args[-1:]) if isinstance(entry, nodes.Entry) for i in entry.args[1:]}
        args[0] = nodes.unevaluated(sp.Mul, [sp.S.One, args[0]]) if args[0] in subscripts else args[0]
    return rebuilt(e, args)


@dataclass(frozen=True)
class _Writer:
    written: Statement
    declared: dict[str, str]
    renamed: Renaming

    @classmethod
    def of(cls, statement: Statement, declared: dict[str, str]) -> _Writer:
        def allowed(name: str) -> bool:  # undeclared, these are the constant and a mistaken transpose
            return _readable(name) and name not in ("pi", "π", "T")

        return cls(statement, declared, Renaming(expressions_of(statement), declared, variables_of(statement), allowed))

    def statement(self) -> str:
        match s := self.written:
            case statements.Size():
                value = (
                    ""
                    if s.value is None
                    else f" = {list(s.value) if isinstance(s.value, tuple) else self.text(s.value)}"
                )
                return self._introduction(s, "size", value)
            case statements.Declaration():
                value = "" if s.value is None else f" = {value_text(s.value)}"
                return self._introduction(s, s.role, self._axes(s.shape) + value)
            case statements.Labels():
                return self._introduction(s, "index", f"{self._axes(s.shape)} in {self._range(s.low, s.high)}")
            case statements.Function():
                body = "" if s.body is None else f"({', '.join(map(self.text, s.parameters))}) = {self.text(s.body)}"
                return self._introduction(s, "functional" if s.functional else "function", body)
            case statements.Definition():
                return f"{self._head(s)}{self._axes(s.indices)} = {self.text(s.body)}{self._loops(s.loops)}"
            case statements.Assumption():
                return f"assume {self.text(s.condition)}{self._loops(s.loops)}"
            case statements.Look():
                words = " ".join(s.text.replace("#", "＃").split())
                return (
                    f"{s.aspect} {self.declared[s.subject]}: {words}" if s.subject else f"layers ^{words.lstrip('^')}"
                )
            case Claim():
                return self._claim(s)
        raise TypeError(f"{type(s).__name__} is not a statement of the language")

    def text(self, e: sp.Basic) -> str:
        return text(_in_the_language(self.renamed(e)))

    def _tight(self, e: sp.Basic) -> str:
        """As in a subscript, where `-1 + l` is turned round."""
        return text(nodes.Entry(sp.Symbol(""), _in_the_language(self.renamed(e))), SUM)[1:-1]

    def _axes(self, axes: Sequence[sp.Basic]) -> str:
        return f"[{','.join(map(self._tight, axes))}]" if axes else ""

    def _range(self, low: sp.Basic, high: sp.Basic) -> str:
        return f"{self._tight(low)}..{self._tight(high)}"

    def _loops(self, loops: Sequence[Loop]) -> str:
        ranges = [f"{self.text(variable)} in {self._range(low, high)}" for variable, low, high in loops]
        return f" for {', '.join(ranges)}" if loops else ""

    def _head(self, s: statements.Introduction) -> str:
        return self.declared[s.name] + ("" if s.member is None else f"{{{self._tight(s.member)}}}")

    def _introduction(self, s: statements.Introduction, keyword: str, rest: str) -> str:
        loops = [loop for loop in s.loops if s.member is not None and s.member.has(loop.variable)]
        if keyword == "size" and [loop.variable for loop in loops] == [s.member] and (not rest or "[" in rest):
            return f"size {self.declared[s.name]}{{{self._range(*loops[0][1:])}}}{rest}"
        return f"{keyword} {self._head(s)}{rest}{self._loops(loops)}"

    def _claim(self, claim: Claim) -> str:
        first, *others = map(self.text, claim.sides)
        lines = [f"claim {_label(str(claim.name), '#:[') or 'unnamed'}:", first, *(f"= {side}" for side in others)]
        lines += [] if claim.rounded is None else [f"~ {claim.rounded.digits}"]
        lines += [self._loops(claim.loops).strip()] if claim.loops else []
        lines += [f"if {', '.join(map(self.text, claim.conditions))}"] if claim.conditions else []
        line = " ".join(lines)
        return line if len(others) < 2 and len(line) <= WIDTH else "\n    ".join(lines)
