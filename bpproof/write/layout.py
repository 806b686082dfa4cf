"""From SymPy to boxes: every decision about brackets, signs and fractions, made once for all formats.

The author's order is kept, and nothing is simplified.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import sympy as sp
from sympy.core.relational import Relational

from bpproof.model import nodes
from bpproof.model.functions import FUNCTIONS, ROW_OF_CLASS
from bpproof.model.model import Model
from bpproof.model.statements import Introduction, Look
from bpproof.model.text import negated
from bpproof.write import boxes, pieces
from bpproof.write.boxes import Big, Box, Cases, Either, Fence, Foreign, Frac, Glyph, Root, Sub, Sup, joined, row
from bpproof.write.chosen import chosen_names
from bpproof.write.names import Names
from bpproof.write.pieces import AND, ATOM, COMPARISON, ENTRYWISE, FRACTION, OR, POWER, PRODUCT, SIGNED, SUM, Piece
from bpproof.write.ranks import Ranks
from bpproof.write.reading import has_one_route
from bpproof.write.renaming import Renaming, parts, symbols
from bpproof.write.sums import terms_in_order

Convention = Literal[
    "odot", "power", "broadcast", "indicator", "kron", "direct", "nabla", "stop", "entries", "colon", "axis"
]
"""Notation that a document has to explain if it uses it."""

_RELATIONS = {
    "==": boxes.EQUALS, "!=": boxes.relation(r"\ne", "≠"), "<": boxes.relation("<", "<"),
    "<=": boxes.relation(r"\le", "≤"), ">": boxes.relation(">", ">"), ">=": boxes.relation(r"\ge", "≥"),
}  # fmt: skip
_BIG = {
    "sum": Glyph(r"\sum", "Σ", 1.45), "prod": Glyph(r"\prod", "Π", 1.3), "max": Glyph(r"\max", "max", 1.9),
    "min": Glyph(r"\min", "min", 1.7), "mean": Glyph(r"\mathop{\mathrm{mean}}", "mean", 2.4),
}  # fmt: skip
_CONSTANTS = {
    sp.pi: Glyph(r"\pi", "π"), sp.E: Glyph(r"\mathrm{e}", "exp(1)"), nodes.COLON: Glyph("{:}", ":", 0.3),
    nodes.NEW_AXIS: Glyph(r"{\ast}", "∗"), sp.true: boxes.words("true"), sp.false: boxes.words("false"),
}  # fmt: skip
_AXIS_MARKS: dict[sp.Basic, Convention] = {nodes.COLON: "colon", nodes.NEW_AXIS: "axis"}
_PARTIAL, _DIRECT = Glyph(r"\partial ", "∂", 0.6), Glyph(r"\partial^{+}", "∂⁺", 1.3)
_NABLA, _ONE = Glyph(r"\nabla", "∇", 0.85), boxes.digits("1")


class Notation:
    """The notation of one model, or with None that of loose formulas, in which nothing is bold."""

    def __init__(self, model: Model | None = None) -> None:
        self.network = model.network if model else None
        self.declared = {s.name: s.name for s in model.statements if isinstance(s, Introduction)} if model else {}
        self.looks = {(s.aspect, s.subject): s for s in (model.statements if model else ()) if isinstance(s, Look)}
        self.names, self.rank = chosen_names(self.declared, self.looks.values()), Ranks(self.network)
        self.written = {e for s in model.statements for e in s.spans if e.is_Add} if model else set()
        """The sums that stand in the model's file. Their order is the author's."""
        self.used: set[Convention] = set()

    def __call__(self, expression: sp.Basic) -> Box:
        return self.together([expression])(expression)

    def together(self, expressions: Sequence[sp.Basic], bound: Collection[sp.Symbol] = ()) -> Callable[[sp.Basic], Box]:
        """Sets any of these expressions, with an index called the same in all of them."""
        if self.network is None:
            written = symbols(expressions)
            declared = {s.name: s.name for s in written if isinstance(s, nodes.Named)}
            renamed, names = Renaming(expressions, declared, bound), Names(s.name for s in written)
        else:
            renamed, names = Renaming(expressions, self.declared, bound, self.names.is_free), self.names
        return lambda e: _Layout(self, names).piece(renamed(e)).box


@dataclass(frozen=True)
class _Layout:
    notation: Notation
    names: Names
    in_script: bool = False

    def piece(self, e: sp.Basic) -> Piece:
        if e.is_Add:
            return self._sum(e)
        if isinstance(e, sp.Expr) and (positive := negated(e)) is not None:
            operand = self.piece(positive)
            return Piece(row(boxes.NEGATIVE, operand.within(ENTRYWISE)), SIGNED, operand.open_ended)
        if e.is_Mul or (e.is_Pow and e.exp in (sp.S.NegativeOne, -sp.S.Half)):
            return self._product(e.args if e.is_Mul else (e,))
        if type(e) in ROW_OF_CLASS:
            return self._builtin(ROW_OF_CLASS[type(e)].name, e.args[0])
        for kind in type(e).__mro__:
            if kind in _FORMS:
                return _FORMS[kind](self, e)
        if e in _CONSTANTS:
            return Piece(_CONSTANTS[e])
        return Piece(Foreign(e), ATOM if e.is_Atom or e.is_Function else SUM)

    def box(self, e: sp.Basic) -> Box:
        return self.piece(e).box

    def script(self, e: sp.Basic) -> Box:
        return replace(self, in_script=True).box(e)

    def rank(self, e: sp.Basic) -> int | None:
        return 0 if self.in_script and e.is_Atom and e.is_integer else self.notation.rank(e)

    # Names, numbers and entries

    def _symbol(self, e: sp.Basic) -> Piece:
        return Piece(self._name(e, bold=bool(self.rank(e))))

    def _name(self, e: sp.Basic, bold: bool = False) -> Box:
        if not isinstance(e, nodes.Member):
            return self.names(e.name, bold)
        family, member = e.args
        name, label = self.names(family.name, bold), self.script(member)
        network = self.notation.network
        if family.name in network.clauses if network else isinstance(family, nodes.Named):
            style = self.notation.looks.get(("layers", ""))
            return pieces.raised(Piece(name), Fence(label, style.marks) if style and style.marks else label).box
        # A size stands in exponents and a function takes primes, so their members go below.
        return Sub(Fence(name) if boxes.scripted(name, Sub) else name, label)

    def _rational(self, e: sp.Rational) -> Piece:
        top, bottom = Piece(boxes.digits(str(e.p))), Piece(boxes.digits(str(e.q)))
        return top if e.q == 1 else pieces.fraction(top, bottom)

    def _decimal(self, e: sp.Basic) -> Piece:
        mantissa, _, exponent = (e.digits if isinstance(e, nodes.Decimal) else repr(float(e))).lower().partition("e")
        if mantissa.startswith("-"):
            return Piece(row(boxes.NEGATIVE, self._decimal(nodes.Decimal(e.digits[1:])).box), SIGNED)
        if not exponent:
            return Piece(boxes.digits(mantissa))
        power = Sup(boxes.digits("10"), self.box(sp.Integer(int(exponent))))
        return (
            Piece(power, POWER) if mantissa == "1" else Piece(row(boxes.digits(mantissa), boxes.TIMES, power), PRODUCT)
        )

    def _entry(self, e: nodes.Entry) -> Piece:
        whole, *indices = e.args
        self.notation.used.update(word for mark, word in _AXIS_MARKS.items() if mark in indices)
        named = isinstance(whole, (sp.Symbol, nodes.Member))
        base = self._name(whole, bold=bool(self.notation.network and self.rank(e))) if named else Fence(self.box(whole))
        return Piece(Sub(base, self._indices(indices), entry=True))

    def _indices(self, indices: Sequence[sp.Basic]) -> Box:
        scripts = [self.script(index) for index in indices]
        short = all(isinstance(s, Glyph) and len(s.text) == 1 and s.text.isalnum() for s in scripts)
        return joined(Glyph(" ", ",", 0) if short else Glyph(",", ",", 0.3), scripts)

    # Arithmetic

    def _sum(self, e: sp.Add) -> Piece:
        terms = terms_in_order(e, self.in_script, e in self.notation.written)
        self._note_broadcast(terms)
        items: list[Box] = []
        for term in terms:
            positive = negated(term) if items else None
            piece = self.piece(term if positive is None else positive)
            items += [boxes.PLUS if positive is None else boxes.MINUS] if items else []
            # Cases have no closing brace, so a term after them would seem to belong to them.
            last = term is terms[-1] or not pieces.ends_in_cases(piece.box)
            items.append(piece.within(ENTRYWISE if items else SIGNED) if last else Fence(piece.box))
        return Piece(row(*items), SUM)

    def _note_broadcast(self, operands: Sequence[sp.Basic]) -> None:
        if len({rank for operand in operands if (rank := self.rank(operand))}) > 1:
            self.notation.used.add("broadcast")

    def _product(self, factors: Sequence[sp.Expr]) -> Piece:
        """A division takes the factors since the last one as its numerator: a / 2 * b is (a/2) b."""
        self._note_broadcast(factors)
        done: list[tuple[Piece, int | None]] = []
        top: list[sp.Expr] = []
        bottom: list[sp.Expr] = []
        for factor in factors:
            if bottom and not _is_reciprocal(factor):
                done += self._quotient(top, bottom)
                top, bottom = [], []
            if _is_reciprocal(factor):
                bottom.append(
                    nodes.unevaluated(sp.Pow, [factor.base, -factor.exp]) if factor.exp != -1 else factor.base
                )
            else:
                top.append(factor)
        return self._side_by_side(done + (self._quotient(top, bottom) if bottom else self._factors(top, bool(done))))

    def _factors(self, factors: Sequence[sp.Expr], accompanied: bool = False) -> list[tuple[Piece, int | None]]:
        if len(factors) > 1 and factors[0] is sp.S.One and not factors[1].is_number:
            factors = factors[1:]
        several = accompanied or len(factors) > 1
        return [
            (self._indicator(f.args[0]) if several and _is_indicator(f) else self.piece(f), self.rank(f))
            for f in factors
        ]

    def _quotient(self, top: Sequence[sp.Expr], bottom: Sequence[sp.Expr]) -> list[tuple[Piece, int | None]]:
        above, below = self._factors(top or [sp.S.One]), self._side_by_side(self._factors(bottom))
        tall = any(_is_tall(e) for e in parts(top)) or (len(above) > 1 and all(rank for _, rank in above[-2:]))
        stacked = any(_is_reciprocal(e) or isinstance(e, (nodes.D, nodes.Partial)) for e in parts(top))
        if all(self.rank(e) == 0 for e in bottom) and (stacked or (tall and not any(map(_is_tall, parts(bottom))))):
            # Textbooks set a scale in front of a sum, a matrix product or another fraction.
            number = above.pop(0)[0] if top[0].is_Integer else Piece(_ONE)
            return [(pieces.fraction(number, below), 0), *above]
        ranks = [self.rank(e) for e in (*top, *bottom)]
        return [
            (
                pieces.fraction(self._side_by_side(above), below),
                max(filter(None, ranks), default=None if None in ranks else 0),
            )
        ]

    def _side_by_side(self, factors: Sequence[tuple[Piece, int | None]]) -> Piece:
        if len(factors) == 1:
            return factors[0][0]
        items: list[Box] = []
        level = PRODUCT
        earlier: list[int | None] = []  # the ranks of the factors so far that may be tensors
        tensors = sum(rank != 0 for _, rank in factors)
        for number, (piece, rank) in enumerate(factors):
            if piece.matrices and tensors > (rank != 0):
                piece = Piece(Fence(piece.box))
            entrywise = rank != 0 and bool(earlier) and bool(rank or any(earlier))
            box = pieces.as_factor(piece, ENTRYWISE if entrywise or not items else PRODUCT, number == len(factors) - 1)
            earlier += [rank] if rank != 0 else []
            if entrywise:
                self.notation.used.add("odot")
            if entrywise or (piece.level == ENTRYWISE and not items):
                level = ENTRYWISE
            items += [boxes.ODOT if entrywise else pieces.gap(items[-1], box), box] if items else [box]
        matrices = tensors < 2 and any(piece.matrices for piece, _ in factors)
        return Piece(row(*items), level, factors[-1][0].open_ended, matrices)

    def _power(self, e: sp.Pow) -> Piece:
        if e.exp is sp.S.Half:
            return Piece(Root(self.box(e.base)), POWER)
        exponent = self.script(e.exp)
        if self.rank(e.base):
            self.notation.used.add("power")
            exponent = row(Glyph(r"\odot ", "", 0.8), replace(self, in_script=True).piece(e.exp).within(SIGNED))
        if type(e.base) in (sp.tanh, sp.sin, sp.cos) and e.exp.is_Integer and e.exp > 0:
            name = Sup(_function(ROW_OF_CLASS[type(e.base)].name), self.box(e.exp))
            return Piece(row(name, self._arguments(e.base.args)), POWER)
        return pieces.raised(self.piece(e.base), exponent)

    def _floor(self, e: nodes.Quotient) -> Piece:
        return Piece(Fence(pieces.fraction(*map(self.piece, e.args)).box, "⌊⌋"))

    def _remainder(self, e: nodes.Remainder) -> Piece:
        left, right = (self.piece(arg).closed(POWER) for arg in e.args)
        return Piece(row(left, Glyph(r" \bmod ", " mod ", 2.5, 2), right), SUM)

    # Functions

    def _arguments(self, arguments: Sequence[sp.Basic]) -> Box:
        return Fence(joined(row(boxes.COMMA, boxes.BREAK), map(self.box, arguments)))

    def _builtin(self, name: str, argument: sp.Basic) -> Piece:
        if name == "abs":
            return Piece(Fence(self.box(argument), "||"))
        return Piece(row(_function(name), self._arguments([argument])))

    def _call(self, e: nodes.Call) -> Piece:
        function, order, *arguments = e.args
        name = getattr(function, "name", "")
        builtin = name in FUNCTIONS and name not in self.notation.declared
        head = _function(name) if builtin else self._name(function)
        head = Fence(head) if order and boxes.scripted(head, Sup) else head
        primed = row(head, boxes.PRIMES[order]) if order < len(boxes.PRIMES) else Sup(head, Fence(self.box(order)))
        return Piece(row(primed, self._arguments(arguments)))

    def _operation(self, e: nodes.Operation) -> Piece:
        if isinstance(e, nodes.Stop):
            self.notation.used.add("stop")
        return Piece(row(boxes.operator("tr" if isinstance(e, nodes.Trace) else e.word), self._arguments(e.args)))

    def _reduction(self, e: nodes.Reduction) -> Piece:
        if len(e.args) == 1:
            self.notation.used.add("entries")
            return self._operation(e)
        body, index, *bounds = e.args
        big = Big(_BIG[e.word], self.script(index), tuple(map(self.script, bounds)))
        return Piece(row(big, Glyph(" ", " ", 0.17), self.piece(body).within(ENTRYWISE)), PRODUCT, open_ended=True)

    def _derivative(self, e: nodes.Operation) -> Piece:
        u, v = e.args
        network = self.notation.network
        direct = isinstance(e, nodes.Partial) and not (network and has_one_route(network, e))
        if direct:
            self.notation.used.add("direct")
        sign: Box = _DIRECT if direct else _PARTIAL
        below = [pieces.applied(_PARTIAL, self.box(v))]
        while not direct and isinstance(u, nodes.D) and self.rank(e) == 0:
            u, v = u.args
            below.append(pieces.applied(_PARTIAL, self.box(v)))
            sign = Sup(Glyph(r"\partial", "∂", 0.6), boxes.digits(str(len(below))))
        bottom = Piece(joined(boxes.THIN, below), ATOM if len(below) == 1 else PRODUCT)
        operand = self.piece(u)
        top = Piece(pieces.applied(sign, operand.closed(ATOM)))
        if not direct and self.rank(u) == 0 and self.rank(v):
            self.notation.used.add("nabla")
            nabla = pieces.applied(row(Sub(_NABLA, self.box(v)), Glyph(" ", "", 0)), operand.closed(POWER))
            return Piece(Either(nabla, pieces.slashed(top, bottom), low=True), FRACTION)
        if isinstance(u, (sp.Symbol, nodes.Member, nodes.Entry)):
            return pieces.fraction(top, bottom)
        stacked = row(Frac(sign, bottom.box), operand.closed(ATOM))
        return Piece(Either(stacked, pieces.slashed(top, bottom)), FRACTION, open_ended=True)

    # Matrices

    def _matmul(self, e: nodes.MatMul) -> Piece:
        left, right = e.args
        first = self.piece(left)
        if self.rank(left) == 1 and not self._is_row(left):
            first = pieces.raised(first, boxes.TRANSPOSED)
        return pieces.matrix_product(first, self._column(right))

    def _is_row(self, e: sp.Basic) -> bool:
        """Vectors are set as columns, unless the author has transposed one or multiplied it into a matrix."""
        return self.rank(e) == 1 and (
            isinstance(e, nodes.Transpose) or (isinstance(e, nodes.MatMul) and self.rank(e.args[0]) == 1)
        )

    def _column(self, e: sp.Basic) -> Piece:
        if not self._is_row(e):
            return self.piece(e)
        return (
            self._column(e.args[0])
            if isinstance(e, nodes.Transpose)
            else pieces.raised(self.piece(e), boxes.TRANSPOSED)
        )

    def _outer(self, e: nodes.Outer) -> Piece:
        u, v = e.args
        return pieces.matrix_product(
            self._column(u), self.piece(v) if self._is_row(v) else pieces.raised(self.piece(v), boxes.TRANSPOSED)
        )

    def _transpose(self, e: nodes.Transpose) -> Piece:
        return pieces.raised(self.piece(e.args[0]), boxes.TRANSPOSED)

    def _inverse(self, e: nodes.Inverse) -> Piece:
        return pieces.raised(self.piece(e.args[0]), row(boxes.NEGATIVE, _ONE))

    def _eye(self, e: nodes.Eye) -> Piece:
        letter = Glyph(r"\mathbb{I}", "𝕀") if self.names.shows("I") else Glyph(r"\mathbf{I}", "I")
        return Piece(Sub(letter, self.script(e.args[0])))

    # Conditions

    def _kron(self, e: nodes.Kron) -> Piece:
        if self.names.shows("delta"):
            return self._indicator(sp.Basic.__new__(sp.Eq, *e.args))
        self.notation.used.add("kron")
        return Piece(Sub(Glyph(r"\delta", "δ"), self._indices(e.args), entry=True))

    def _indicator(self, condition: sp.Basic) -> Piece:
        self.notation.used.add("indicator")
        return Piece(row(Glyph(r"\mathbf{1}", "𝟙", 0.6), Fence(self.box(condition), "[]")))

    def _where(self, e: sp.Basic) -> Piece:
        rows: list[tuple[Box, Box]] = []
        while isinstance(e, nodes.Where):
            rows.append((self.box(e.args[1]), row(boxes.words(" if "), self.box(e.args[0]))))
            e = e.args[2]
        rows.append((self.box(e), boxes.words(" otherwise")))
        flat = Fence(joined(row(Glyph(r";\ ", "; ", 0.8), boxes.BREAK), (row(*each) for each in rows)), "{}")
        return Piece(Either(Cases(tuple(rows)), flat), POWER, open_ended=True)

    def _comparison(self, e: Relational) -> Piece:
        return Piece(row(self.box(e.lhs), _RELATIONS[e.rel_op], self.box(e.rhs)), COMPARISON)

    def _connective(self, e: sp.Basic) -> Piece:
        word, level = (" and ", AND) if isinstance(e, nodes.AllOf) else (" or ", OR)
        items = [self.piece(e.args[0]).within(level)]
        for before, test in pairwise(e.args):
            if level == AND and _continues(before, test):
                items += [_RELATIONS[test.rel_op], self.box(test.rhs)]
            else:
                items += [boxes.words(word), self.piece(test).within(level)]
        return Piece(row(*items), level)


_FORMS: dict[type, Callable[..., Piece]] = {
    sp.Symbol: _Layout._symbol, sp.Rational: _Layout._rational, sp.Float: _Layout._decimal, sp.Pow: _Layout._power,
    Relational: _Layout._comparison, nodes.AllOf: _Layout._connective, nodes.AnyOf: _Layout._connective,
    nodes.Decimal: _Layout._decimal, nodes.Member: _Layout._symbol, nodes.Entry: _Layout._entry,
    nodes.Call: _Layout._call, nodes.Reduction: _Layout._reduction, nodes.D: _Layout._derivative,
    nodes.Partial: _Layout._derivative, nodes.MatMul: _Layout._matmul, nodes.Outer: _Layout._outer,
    nodes.Transpose: _Layout._transpose, nodes.Inverse: _Layout._inverse, nodes.Eye: _Layout._eye,
    nodes.Kron: _Layout._kron, nodes.Where: _Layout._where, nodes.Quotient: _Layout._floor,
    nodes.Remainder: _Layout._remainder, nodes.Operation: _Layout._operation,
}  # fmt: skip


def _function(name: str) -> Glyph:
    return replace(boxes.operator(name), latex=FUNCTIONS[name].latex if name != "sqrt" else r"\operatorname{sqrt}")


def _is_reciprocal(e: sp.Basic) -> bool:
    """SymPy keeps a / b^2 as a * b^-2."""
    return bool(e.is_Pow and e.exp.is_Rational and e.exp < 0)


def _is_indicator(e: sp.Basic) -> bool:
    return isinstance(e, nodes.Where) and e.args[1:] == (1, 0)


def _is_tall(e: sp.Basic) -> bool:
    return isinstance(e, (nodes.Reduction, nodes.Where, nodes.D, nodes.Partial, nodes.MatMul, nodes.Outer))


def _continues(first: sp.Basic, second: sp.Basic) -> bool:
    """Whether two tests read as one chain, such as 1 <= i <= n."""
    if not isinstance(first, Relational) or not isinstance(second, Relational):
        return False
    return bool(first.rhs == second.lhs and first.rel_op[0] == second.rel_op[0] != "!")
