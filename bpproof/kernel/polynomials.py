"""The kernel's term type: polynomials, with rational coefficients and exponents, in interned atoms."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from functools import cache
from math import floor
from typing import Any
from weakref import WeakValueDictionary

from bpproof.model.integers import Linear, Unknown, fingerprint, free_in

Rational = int | Fraction
Factor = tuple["Atom", Rational]
Monomial = tuple[Factor, ...]

BRACKETS = frozenset({"ge", "eq"})
GUARDS = BRACKETS | {"pos", "zero"}
_IRREGULAR = GUARDS | {"prime", "base", "power"}


class Unsupported(Exception):
    """The kernel has no rule for this."""


class OutOfBudget(Exception):
    pass


_budgets: ContextVar[tuple[list[int], ...]] = ContextVar("budgets", default=())


@contextmanager
def budget(steps: int) -> Iterator[None]:
    """Limit the work inside. It counts steps and not seconds, so a verdict is the same on every machine."""
    token = _budgets.set((*_budgets.get(), [steps]))
    try:
        yield
    finally:
        _budgets.reset(token)


def spend(steps: int) -> None:
    for left in _budgets.get():
        left[0] -= steps
        if left[0] < 0:
            raise OutOfBudget


class Atom:
    """A factor that is not a product. Atoms are interned, so `is` compares them.

    | kind        | name           | indices           | args            | value                                  |
    | entry       | quantity       | member, then axes |                 | that entry                             |
    | place       | quantity       | member, then axes |                 | names an entry, inside a slope         |
    | slope       |                |                   | w, v1 * v2 ...  | derivative of w's definition in the v's|
    | whole       |                | n                 |                 | n, as a real                           |
    | pi, prime   | the prime      |                   |                 | that number                            |
    | ge, eq      |                | n                 |                 | 1 if n >= 0 (n = 0), else 0            |
    | pos, zero   | protective?    |                   | P               | 1 if P > 0 (P = 0), else 0             |
    | base        |                |                   | P               | P; its exponent is below 1             |
    | power       |                | n                 | P               | P^n, where P is not 0                  |
    | raised      |                | n                 | P               | P^n, where P may be 0                  |
    | exp, log    |                |                   | P               |                                        |
    | apply       | function       |                   | P               | a row of the table                     |
    | generic     | (name, order)  | member            | P               | an arbitrary function                  |
    | functional  | name           | member            | slots, arrays   | its derivative in those slots          |
    | slot        | argument       | axes              |                 | names an entry of an argument          |
    | stop, held  |                |                   | P               | P, with derivative 0                   |
    | square      |                |                   | P               | P^2, unexpanded, so that its sign shows|
    | signed      | its signs      |                   | P               | P                                      |
    | parameter   | depth          |                   |                 | a function's formal argument           |
    | sum         |                |                   | a monomial      | over all integers; brackets bound it   |
    | array       |                | shape             | P               | a whole tensor                         |
    | inverse, det|                | row, column       | array           |                                        |
    | adjugate    |                | row, column       | array           |                                        |
    | chain       | direction      | low, high, i, j   | array           | an entry of a product of matrices      |

    A sum, an array and a chain bind indices, which are named by the atom's height.
    """

    __slots__ = ("__weakref__", "args", "binds", "free", "height", "indices", "key", "kind", "memo", "name", "tags")
    kind: str
    name: Any
    indices: tuple[Linear, ...]
    args: tuple[Poly, ...]
    binds: int
    free: frozenset[Unknown]
    height: int
    key: int
    tags: frozenset[str]
    """The kinds inside it; `$x` for an entry of x and `@x` for a place; `branch` if a context might simplify it."""
    memo: dict[Hashable, Any]
    _interned: WeakValueDictionary[Hashable, Atom] = WeakValueDictionary()

    def __new__(
        cls, kind: str, name: Any = None, indices: tuple[Linear, ...] = (), args: tuple[Poly, ...] = (), binds: int = 0
    ) -> Atom:
        identity = kind, name, indices, tuple([arg.frozen for arg in args]), binds
        self = cls._interned.get(identity)
        if self is None:
            self = cls._interned[identity] = object.__new__(cls)
            self.kind, self.name, self.indices, self.args, self.binds, self.memo = kind, name, indices, args, binds, {}
            self._summarise([atom for arg in args for atom in arg.atoms])
        return self

    def _summarise(self, inner: list[Atom]) -> None:
        kind = self.kind
        self.height = max([atom.height for atom in inner], default=0) + (self.binds > 0)
        self.free = free_in((*self.indices, *inner)).difference(self.bound)
        self.key = hash((fingerprint((kind, self.name)), *[n.key for n in self.indices], *[p.key for p in self.args]))
        if kind == "sum":
            inner = [atom for atom in inner if not (atom.kind == "ge" and _is_plain_range(atom.indices[0], self.bound))]
        own = {"entry": f"${self.name}", "place": f"@{self.name}"}.get(kind, "branch" if kind in GUARDS else kind)
        self.tags = frozenset((kind, own)).union(*[atom.tags for atom in inner])

    @property
    def bound(self) -> tuple[Unknown, ...]:
        return bound_indices(self.height, self.binds)

    @property
    def protects(self) -> bool:
        return self.kind in BRACKETS or (self.kind in GUARDS and self.name)

    @property
    def poly(self) -> Poly:
        return Poly({((self, 1),): 1})

    def __repr__(self) -> str:
        parts = [*([] if self.name is None else [self.name]), *self.indices, *self.args]
        return f"{self.kind}({', '.join(map(str, parts))})"


@cache
def bound_indices(height: int, count: int) -> tuple[Unknown, ...]:
    return tuple([Unknown("index", ("#", height, i)) for i in range(count)])


def is_bound(index: Unknown) -> bool:
    return index.kind == "index" and index.name[0] == "#"


def _is_plain_range(row: Linear, bound: tuple[Unknown, ...]) -> bool:
    others = [unknown for unknown, _ in row.terms if unknown.kind not in ("size", "table")]
    return len(others) == 1 and others[0] in bound


class Poly:
    """A sum of monomials with non-zero coefficients. It is never changed once made."""

    __slots__ = ("_atoms", "_frozen", "terms")

    def __init__(self, terms: dict[Monomial, Rational]) -> None:
        self.terms = terms
        self._frozen: tuple[tuple[Monomial, Rational], ...] | None = None
        self._atoms: tuple[Atom, ...] | None = None

    @property
    def frozen(self) -> tuple[tuple[Monomial, Rational], ...]:
        if self._frozen is None:
            items = self.terms.items()
            self._frozen = tuple(sorted(items, key=lambda term: _key(term[0])) if len(items) > 1 else items)
        return self._frozen

    @property
    def key(self) -> int:
        return hash(tuple([(_key(monomial), 2 * c) for monomial, c in self.frozen]))

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """Those at the top level."""
        if self._atoms is None:
            self._atoms = tuple({atom: None for monomial in self.terms for atom, _ in monomial})
        return self._atoms

    @property
    def free(self) -> frozenset[Unknown]:
        return free_in(self.atoms)

    @property
    def tags(self) -> frozenset[str]:
        return frozenset().union(*[atom.tags for atom in self.atoms])

    @property
    def number(self) -> Rational | None:
        """Its value, if it is a plain rational."""
        return None if self.atoms else self.terms.get((), 0)

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is no more than one."""
        return self.atoms[0] if len(self.atoms) == 1 and self.terms == {((self.atoms[0], 1),): 1} else None

    def walk(self) -> Iterator[Atom]:
        """Every atom at any depth, once. Those under a binder mention its bound indices."""
        found = dict.fromkeys(self.atoms)
        pending = list(found)
        for atom in pending:
            yield atom
            new = {inner: None for arg in atom.args for inner in arg.atoms if inner not in found}
            found |= new
            pending += new

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.frozen)

    def __add__(self, other: Poly) -> Poly:
        return add((self, other))

    def __neg__(self) -> Poly:
        return self.scaled(-1)

    def __sub__(self, other: Poly) -> Poly:
        return add((self, -other))

    def scaled(self, c: Rational) -> Poly:
        if c == 1:
            return self
        return Poly({monomial: tidy(c * k) for monomial, k in self.terms.items()} if c else {})

    def __mul__(self, other: Poly) -> Poly:
        if self is ONE or other is ONE:
            return other if self is ONE else self
        spend(len(self.terms) * len(other.terms))
        parts = [
            product(m + n, a * b) if m and n else Poly({m or n: tidy(a * b)})
            for m, a in self.terms.items()
            for n, b in other.terms.items()
        ]
        return parts[0] if len(parts) == 1 else add(parts)

    def __pow__(self, n: int) -> Poly:
        if n <= 1:
            return self if n else ONE
        spend(n * max((_bits(c) for c in self.terms.values()), default=0) // 64)
        half = self ** (n // 2)
        return half * half * (self if n % 2 else ONE)

    def __repr__(self) -> str:
        terms = ["*".join([str(c), *(f"{a}" if e == 1 else f"{a}^{e}" for a, e in m)]) for m, c in self.terms.items()]
        return " + ".join(terms) or "0"


def _key(monomial: Monomial) -> int:
    return hash(tuple([(atom.key, 2 * exponent) for atom, exponent in monomial]))


def _bits(c: Rational) -> int:
    return c.numerator.bit_length() + c.denominator.bit_length() - 2


def tidy(c: Rational) -> Rational:
    """Plain integers are several times faster than Fractions."""
    return c.numerator if c.denominator == 1 else c


def magnitude(c: Rational) -> Rational:
    return -c if c < 0 else c


def constant(c: Rational) -> Poly:
    return Poly({(): tidy(c)} if c else {})


ZERO, ONE = constant(0), constant(1)


def add(polys: Iterable[Poly]) -> Poly:
    terms: dict[Monomial, Rational] = {}
    for poly in polys:
        for monomial, c in poly.terms.items():
            if monomial not in terms:
                terms[monomial] = c
            elif c := terms[monomial] + c:
                terms[monomial] = tidy(c)
            else:
                del terms[monomial]
    return Poly(terms)


def multiply(polys: Iterable[Poly]) -> Poly:
    """The product. It stops at the first zero, so a generator can put guards before what they protect."""
    result = ONE
    for poly in polys:
        result = result * poly
        if not result:
            break
    return result


def product(factors: Iterable[Factor], c: Rational = 1) -> Poly:
    """`c` times the factors. A guard is its own square, and whole powers of a base or a prime are multiplied out."""
    exponents: dict[Atom, Rational] = {}
    for atom, e in factors:
        exponents[atom] = tidy(exponents[atom] + e) if atom in exponents else e
    kept: list[Factor] = []
    expanded: list[Poly] = []
    for atom, e in exponents.items():
        if atom.kind not in _IRREGULAR:
            pass
        elif atom.kind in GUARDS:
            if e < 0:
                raise Unsupported("a guard in a denominator")
            e = min(e, 1)
        elif atom.kind == "prime" and not 0 <= e < 1:
            spend(abs(floor(e)) // 8)
            c, e = c * Fraction(atom.name) ** floor(e), tidy(e % 1)
        elif atom.kind == "power" and atom.args[0].number == -1 and e.denominator == 1:
            e %= 2
        elif atom.kind == "base" and e >= 1:
            expanded.append(atom.args[0] ** floor(e))
            e = tidy(e % 1)
        if e:
            kept.append((atom, e))
    kept.sort(key=lambda factor: factor[0].key)
    result = Poly({tuple(kept): tidy(c)})
    return multiply((result, *expanded)) if expanded else result
