"""A generated model with its claims, and its text."""

from dataclasses import dataclass, field

from .formulas import BINDERS, free, name_of, operations, parse, show, subscripts, substitute

SHAPES = {
    "x": ("n",), "z": ("n",), "v": ("m",), "u": ("2 * n",), "W": ("n", "m"), "M": ("n", "n"), "N": ("n", "n"),
    "mask": ("n",), "share": ("n",), "S": ("n", "n"), "y": ("n",), "w": ("n",), "pair": ("2",),
}  # fmt: skip
DECLARATIONS = {
    "s": "input s",
    "t": "input t",
    "x": "input x[n]",
    "z": "param z[n]",
    "v": "input v[m]",
    "u": "input u[2 * n]",
    "W": "param W[n, m]",
    "M": "param M[n, n]",
    "N": "param N[n, n]",
    "w": "param w{l}[n] for l in 0..L",
    "y": "index y[n] in 1..m",
    "eps": "input eps\nassume eps > 0",
    "mask": "input mask[n]\nassume mask^2 = mask",
    "share": "input share[n]\nassume sum(share) = 1",
    "S": "input S[n, n]\nassume S = S.T",
    "zero": "input zero = 0",
    "pair": "input pair[2] = [1, -0.5]",
    "f": "function f",
    "cost": "functional cost",
    "swish": "function swish(a) = a * sigmoid(a)",
}
PINNED = frozenset({"mask", "share", "S", "zero", "pair"})
"""The inputs that are confined to a set of measure zero."""


@dataclass(frozen=True)
class Definition:
    head: object
    loops: tuple
    """Each is (index, low, high)."""
    body: object

    def at(self, reference):
        """The body at the reference's subscripts."""
        return substitute(self.body, dict(zip(subscripts(self.head), subscripts(reference), strict=True)))


@dataclass(frozen=True)
class Claim:
    left: object
    right: object
    loops: tuple = ()
    condition: object = None
    origin: str = "true"
    """`true` by construction; `mutated`; or `unsure`, for the textbook's derivative where it may sit on a kink."""
    topic: str = ""


@dataclass
class Sheet:
    sizes: dict
    """For each size None, or its fixed value, or `">= 2"`."""
    definitions: list = field(default_factory=list)
    claims: list = field(default_factory=list)

    def clauses(self, name):
        return [each for each in self.definitions if name_of(each.head) == name]

    def cone(self, *trees):
        """The trees, and the bodies of all the definitions that they read."""
        found, seen = list(trees), set()
        for tree in found:
            found += [each.body for name in sorted(free(tree) - seen) for each in self.clauses(name)]
            seen |= free(tree)
        return found

    def axes(self, index, tree):
        """The sizes of the inputs' axes in which the index stands alone."""
        if isinstance(tree, str) or index not in free(tree):
            return set()
        if tree[0] == "[]" and index in tree[2:]:
            shape = SHAPES.get(name_of(tree), "?" * len(tree))
            return {size for at, size in zip(tree[2:], shape, strict=False) if at == index}.union(
                *[self.axes(index, each) for each in tree[1:]]
            )
        parts = tree[2:4] if tree[0] in BINDERS and tree[1] == index else tree[1:]
        return set().union(*[self.axes(index, each) for each in parts])

    def implied(self, index, low, high, body):
        """Ranges that the reader can infer are left to it for these indices, and written out for the others."""
        return index in ("i", "k", "q") and low == "1" and self.axes(index, body) == {high}

    def _ending(self, loops, *trees):
        kept = [each for each in loops if loops[1:] or not self.implied(*each, ("", *trees))]
        return " for " + ", ".join(f"{i} in {show(low)}..{show(high)}" for i, low, high in kept) if kept else ""

    def text(self):
        lines = [
            f"{show(each.head)} = {show(each.body, self.implied)}{self._ending(each.loops, each.body)}"
            for each in self.definitions
        ]
        for number, claim in enumerate(self.claims):
            sides = f"{show(claim.left, self.implied)} = {show(claim.right, self.implied)}"
            condition = f" if {show(claim.condition)}" if claim.condition else ""
            lines.append(f"claim c{number}: {sides}{self._ending(claim.loops, claim.left, claim.right)}{condition}")
        trees = [each.body for each in self.definitions]
        trees += [tree for claim in self.claims for tree in (claim.left, claim.right, claim.condition or "0")]
        used = {name.rstrip("'") for tree in trees for name in free(tree) | operations(tree)}
        sizes = [
            f"size {name}" + (f" = {n}" if isinstance(n, int) else f"\nassume {name} {n}" if n else "")
            for name, n in self.sizes.items()
        ]
        return "\n".join([*sizes, *(line for name, line in DECLARATIONS.items() if name in used), *lines, ""])


def loops_from(text):
    """From `i in 1..n, j in i..n`."""
    return tuple(parse(f"sum({each}, 0)")[1:4] for each in text.split(",") if each)
