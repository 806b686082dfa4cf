"""Random models, with claims that are true by construction and mutations of them. A seed fixes the sheet."""

from collections import Counter
from dataclasses import replace
from random import Random

from . import calculus, tensors
from .formulas import BINDERS, HOLES, fill, form, free, fresh, name_of, operations, parse, put, substitute, values, walk
from .rewrites import mutated, rewritten
from .sheets import PINNED, SHAPES, Claim, Definition, Sheet, loops_from

FORMS = {
    "ring": ["A + B", "A - B", "A * B", "A * B", "-A", "A^2", "2 * A", "A - 1"],
    "smooth": [
        "A^3", "exp(A)", "tanh(A)", "sigmoid(A)", "softplus(A)", "sin(A)", "cos(A)", "erf(A)", "f(A)", "f(A)",
        "swish(A)",
    ],
    "kinks": [
        "relu(A)", "relu(A)", "abs(A)", "max(A, B)", "min(A, B)", "where(A > 0, B, 0)", "where(A > B, 1, 0)",
        "where(A >= 0, A, B)", "where(A == 0, B, A)", "where(A != B, 1, 0)", "relu(A) - relu(-A)",
    ],
    "partial": [
        "A / B", "1 / A", "sqrt(A)", "log(A)", "sqrt(A^2)", "log(A^2)", "sqrt(A * B)", "log(A * B)", "A^(3/2)",
        "A / sqrt(A^2 + eps)", "A / (A + B)", "where(A > 0, log(A), B)", "where(A != 0, B / A, 0)",
        "where(A > 0, sqrt(A), 1)", "where(I > 1, A / (I - 1), 0)", "A^I", "eps^A", "A^(I - 2)",
    ],
    "indices": [
        "kron(I, J) * A", "where(I < J, A, B)", "where(I >= J, A, 0)", "where(I != J, A, 0)", "I * A", "A / I",
        "where(I % 2 == 0, A, B)", "(I // 2) * A", "where(I > 1 and I <= J, A, 0)", "where(I == 1 or I == J, A, B)",
    ],
    "stop": ["stop(A)", "A * stop(A)", "A - stop(A)", "A + stop(B - A)"],
}  # fmt: skip
KINKS = {"relu", "abs", "max", "min", "where", "max:", "min:"}
OFTEN_ZERO = [
    "relu(x[i])", "relu(x[i])", "mask[i] * x[i]", "x[i] - x[1]", "(i - 1) * x[i]", "sum(k in 1..i-1, x[k])",
    "x[i] - mean(k in 1..n, x[k])", "x[i] - max(k in 1..n, x[k])", "x[i] - stop(x[i])", "S[i, 1] - S[1, i]",
    "x[i] * zero", "share[i] - 1", "v[y[i]] - v[y[1]]", "x[i] - x[n + 1 - i]", "f(x[i]) - f(abs(x[i]))",
]  # fmt: skip
KEEPING_ZERO = [
    "-a[i]", "a[i]", "z[i] * a[i]", "sum(k in 1..n, M[i, k] * a[k])", "a[i] - a[1]", "tanh(a[i])", "a[i]^2",
    "exp(a[i]) - 1", "a[i] + relu(s)", "prod(k in 1..i, a[k])", "(-1)^i * a[1]", "(2 * i - n - 1) * a[n]",
]  # fmt: skip
# Each is smooth in `a` for some choice of `b`, though it is built from kinks.
CANCELLING = [
    "sum(k in 1..n, (-1)^k * relu(b[k]))", "sum(k in 1..n, where(b[k] > 0, a[k], 0))", "abs(a[1]) - abs(b[1])",
    "relu(sum(k in 1..n, z[k] * a[k])) - relu(-sum(k in 1..n, z[k] * b[k]))", "max(a[n], b[n]) + min(a[n], b[n])",
    "sum(k in 1..n, (2 * k - n - 1) * max(b[k], 0))", "where(b[1] == 0, 0, a[1])", "relu(a[1]) + relu(b[1]) * s",
]  # fmt: skip
SIZES = [{}] * 8 + [{"n": 1}, {"n": 2}, {"n": 3, "m": 2}, {"n": 2, "m": 2}, {"n": ">= 2"}]
CONDITIONS = ["s > 0", "s < 0", "s == 0", "s == t", "s >= t", "n > 1", "n == 1", "n == m", "A > 0", "A >= 0", "I != J"]


class Generator:
    """A scope lists, for each size, the subscripts that are sure to lie in an axis of that size."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.sheet = Sheet({"n": None, "m": None} | random.choice(SIZES))
        kinds = random.sample(list(FORMS)[1:] + ["kinks", "partial", "indices"], random.choice([1, 2, 2]))
        self.forms = [FORMS[kind] for kind in ["ring", *kinds]]
        self.reductions = ["sum:"] * 5 + random.choice([[], [], ["prod:"] * 3, ["max:", "min:", "max:"], ["mean:"]])
        self.inputs = ["x", random.choice("sszvuWMM"), random.choice([*"stzW", *sorted(PINNED), "eps"])]
        self.shapes = dict(SHAPES)
        self.leaves = list(self.inputs)
        self.labelled = random.random() < 0.3

    # Formulas

    def subscript(self, scope, size):
        random, bare = self.random, scope.get(size, [])
        if size == "2":
            return random.choice("12")
        if size == "2 * n":
            forms = ["2 * I", "2 * I - 1", "I + J", "I + n", "I"]
            return form(random.choice(forms), I=self.subscript(scope, "n"), J=self.subscript(scope, "n"))
        if size == "m" and self.labelled and random.random() < 0.5:
            return "[]", "y", self.subscript(scope, "n")
        if not bare or random.random() < 0.07:
            return random.choice(["1", size])
        index = random.choice([*bare, bare[-1]])
        awkward = ["Q + 1 - I", "(I + 1) // 2", "(I - 1) % 2 + 1"]
        return form(random.choice(awkward), I=index, Q=size) if random.random() < 0.1 else index

    def integer(self, scope):
        return self.subscript(scope, self.random.choice("nnm"))

    def entry(self, scope, name):
        at = [self.subscript(scope, size) for size in self.shapes.get(name_of(name), ())]
        return ("[]", name, *at) if at else name

    def value(self, scope, depth):
        random = self.random
        if depth <= 0:
            return self.entry(scope, random.choice(self.leaves))
        if random.random() < 0.3:
            return self.reduction(scope, depth)
        pattern = parse(random.choice(random.choice(self.forms)))
        depths = {"A": depth - 1, "B": random.randrange(depth)}
        holes = sorted(free(pattern) & HOLES)
        return fill(pattern, {h: self.value(scope, depths[h]) if h in depths else self.integer(scope) for h in holes})

    def reduction(self, scope, depth):
        random, size = self.random, self.random.choice("nnnm")
        op = random.choice(self.reductions)
        # Each range comes with a subscript, other than its index, that it keeps inside the axis.
        ranges = [("1", "Q", "K")] * 3 + [("1", "I", "K"), ("I", "Q", "K"), ("1", "I", "I + 1 - K")]
        if op in ("sum:", "prod:"):
            ranges += [("2", "Q", "K - 1"), ("1", "I - 1", "K + 1"), ("I + 1", "Q", "K - I"), ("1", "Q // 2", "2 * K")]
            ranges += [("I", "J", "K"), ("3", "Q", "K")]
        index = fresh(*[each for subscripts in scope.values() for each in subscripts], besides="ij")
        holes = {"K": index, "Q": size, "I": self.subscript(scope, size), "J": self.subscript(scope, size)}
        low, high, other = (form(each, **holes) for each in random.choice(ranges))
        inner = {**scope, size: [*scope.get(size, []), other, index]}
        return op, index, low, high, self.value(inner, depth - random.choice([0, 1, 1]))

    # Statements

    def define(self, name, shape, body=None, depth=1):
        loops = tuple((index, "1", size) for index, size in zip("ij", shape, strict=False))
        head = ("[]", name, *"ij"[: len(shape)]) if shape else name
        self.sheet.definitions.append(Definition(head, loops, body or self.value(scope_of(loops), depth)))
        self.shapes[name] = shape
        self.leaves += [name, name]

    def layers(self, count):
        for name in "abc"[:count]:
            shape = self.random.choice([(), ("n",), ("n",), ("n",), ("m",), ("n", "n")])
            self.define(name, shape, depth=self.random.choice([1, 1, 2]))

    def place(self, name, indices="ij"):
        """Any entry of the name, and the loops that say so."""
        loops = tuple(
            (index, "1", parse(size)) for index, size in zip(indices, self.shapes.get(name, ()), strict=False)
        )
        return (("[]", name, *[index for index, _, _ in loops]) if loops else name), loops

    def changed(self, change, tree, loops):
        scope = scope_of([loop for loop in loops if loop[0] not in bound_in(tree)])
        return change(
            self.random, tree, lambda: self.value(scope, self.random.random() < 0.2), lambda: self.integer(scope)
        )

    def claim(self, topic, left, right, loops=(), rewrites=0, sure=True, slips=1):
        """Add the claim and some mutations of it, in any order, so that each may meet the others as lemmas."""
        random = self.random
        for _ in range(rewrites):
            before = self.unfolded(right) if random.random() < 0.5 else right
            right = self.changed(rewritten, before, loops)
            if partial_operations(right) - partial_operations(before):
                break  # the domain may have shrunk, and a further step could bring back points where the value is wrong
        claim = Claim(left, right, tuple(loops), None, "true" if sure else "unsure", topic)
        if random.random() < 0.1 and topic != "recurrence":
            scope = scope_of(loops)
            holes = {"A": self.value(scope, random.randrange(2)), "I": self.integer(scope), "J": self.integer(scope)}
            condition = form(random.choice(CONDITIONS), **holes)
            pins = condition[0] in ("==", ">=") and self.has_kinks(left) and "d" in operations(left)
            claim = replace(claim, condition=condition, origin="unsure" if pins else claim.origin)
        slipped = [replace(claim, right=self.changed(mutated, right, loops), origin="mutated") for _ in range(slips)]
        self.sheet.claims += random.sample([claim, *slipped], slips + 1)

    def unfolded(self, tree):
        names = [(path, part) for path, part in values(tree) if len(self.sheet.clauses(name_of(part) or "")) == 1]
        names = [(path, part) for path, part in names if part[0] == "[]" or not self.shapes.get(part)]
        if not names or "d" in operations(tree):
            return tree
        path, part = self.random.choice(names)
        return put(tree, path, self.sheet.clauses(name_of(part))[0].at(part))

    def has_kinks(self, *trees):
        return any(not KINKS.isdisjoint(operations(tree)) for tree in self.sheet.cone(*trees))

    def is_sure(self, tree, *variables):
        """The rules may fail on a kink, which matters unless the variables are free inputs and nothing is stopped."""
        names = {name_of(variable) for variable in variables}
        is_free = names.isdisjoint(PINNED) and not any(map(self.sheet.clauses, names))
        stopped = any("stop" in operations(each) for each in self.sheet.cone(tree))
        return (is_free and not stopped) or not self.has_kinks(tree)

    def read_by(self, tree):
        return sorted({name for each in self.sheet.cone(tree) for name in free(each) if name in self.leaves}) or ["x"]

    # Kinds of sheet

    def identities(self, layers=(0, 1, 1, 2), count=6):
        random = self.random
        self.layers(random.choice(layers))
        for _ in range(count):
            loops = loops_from(
                random.choice(["", "i in 1..n", "i in 1..n", "i in 1..n, j in 1..n", "i in 1..n, j in i..n"])
            )
            tree = self.value(scope_of(loops), random.choice([1, 1, 2, 2]))
            self.claim("identity", tree, tree, loops, rewrites=random.choice([1, 1, 2]), slips=random.choice([1, 2]))

    def derivatives(self, layers=(0, 1, 1, 2), count=5):
        random = self.random
        self.layers(random.choice(layers))
        for _ in range(count):
            outer = loops_from(random.choice(["", "i in 1..n"]))
            tree = self.value(scope_of(outer), random.choice([1, 1, 2]))
            variable, loops = self.place(random.choice(self.read_by(tree)), "jr")
            left, right = ("d", tree, variable), calculus.total(self.sheet, tree, variable)
            topic, variables = "derivative", [variable]
            if random.random() < 0.25 and len(str(right)) < 200:
                second, more = self.place(random.choice(self.read_by(tree)), ["k8", "k9"])
                left, right = ("d", left, second), calculus.total(self.sheet, right, second)
                topic, variables, loops = "second derivative", [variable, second], loops + more
            if len(str(right)) < 700:
                sure = self.is_sure(tree, *variables)
                self.claim(topic, left, right, outer + loops, rewrites=random.choice([0, 0, 1]), sure=sure)

    def ties(self):
        """Kinks and poles at values that are 0 on a set of positive measure, or at some sizes."""
        random = self.random
        self.define("a", ("n",), parse(random.choice(OFTEN_ZERO)))
        self.define("b", ("n",), parse(random.choice(KEEPING_ZERO)))
        self.forms = [FORMS["kinks"], FORMS[random.choice(["ring", "ring", "partial"])]]
        self.leaves = ["a", "a", "b", "b", "x"]
        self.identities((0,), 3)
        self.derivatives((0,), 2)
        tree, (variable, loops) = parse(random.choice(CANCELLING)), self.place("a")
        self.claim("derivative", ("d", tree, variable), calculus.total(self.sheet, tree, variable), loops, sure=False)

    def backward_pass(self):
        """The chain rule at each name; then the same with named gradients, which later claims may use."""
        random, sheet = self.random, self.sheet
        self.layers(random.choice([1, 2, 2]))
        last, loops = self.place(name_of(sheet.definitions[-1].head))
        self.define("C", (), calculus.summed(loops, ("*", last, self.value(scope_of(loops), random.randrange(2)))))
        forward = replace(sheet, definitions=list(sheet.definitions))
        names = [name for name in self.read_by("C") if name != "C"]
        for name in random.sample(names, min(3, len(names))):
            variable, loops = self.place(name)
            right = calculus.backward(forward, variable, lambda head: "1" if head == "C" else ("d", "C", head))
            sure = self.is_sure("C", *[each.head for each in forward.definitions], variable)
            self.claim("chain rule", ("d", "C", variable), right, loops, sure=sure)
        variable, loops = self.place(random.choice(names))
        body = forward.clauses("C")[0].body
        self.claim("partial", ("partial", "C", variable), calculus.local(body, variable), loops, sure=sure)
        whole = calculus.total(forward, "C", variable)
        if len(str(whole)) < 300:
            sheet.definitions.append(
                Definition(substitute(variable, {name_of(variable): "g"}), loops, ("d", "C", variable))
            )
            named, (second, more) = sheet.definitions[-1].head, self.place(random.choice(names), ["k8", "k9"])
            self.claim("named gradient", named, whole, loops, sure=self.is_sure("C", variable))
            right, sure = calculus.total(forward, whole, second), self.is_sure("C", variable, second)
            self.claim("named gradient", ("d", named, second), right, loops + more, sure=sure)

    def recurrence(self):
        """A state, and beside it a twin, a tangent, an adjoint or a closed form, each also with a faulty definition."""
        random, sheet = self.random, self.sheet
        sheet.sizes["L"] = random.choice([None] * 5 + [2])
        self.shapes["h"], self.reductions = ("n",), ["sum:"]
        entries, steps = loops_from("i in 1..n"), loops_from("l in 0..L-1, i in 1..n")
        scope, every = scope_of(entries), loops_from("l in 0..L, i in 1..n")
        self.leaves = ["x", "s", parse("w{l}")]
        drive, kind = self.value(scope, random.randrange(2)), random.choice(["twin", "tangent", "adjoint", "closed"])
        self.leaves = [parse("h{l}")] * 3 + self.leaves[1:]
        join = random.choice("+*")
        step = join, parse("h{l}[i]") if kind == "closed" else self.value(scope, 1), drive
        self.leaves = ["x", "s"]
        start = self.value(scope, random.randrange(2))
        sheet.definitions += [Definition(parse("h{0}[i]"), entries, start), Definition(parse("h{l+1}[i]"), steps, step)]
        sure = self.is_sure(parse("h{L}"), "s" if kind == "tangent" else "h")
        if kind == "closed":
            reduction = {"+": "sum:", "*": "prod:"}[join]
            closed = join, start, (reduction, "r", "0", parse("l - 1"), substitute(drive, {"l": "r"}))
            return self.claim("recurrence", parse("h{l}[i]"), closed, every, slips=2)
        first, then = "g{0}[i]", "g{l+1}[i]"
        if kind == "twin":
            target, sure = parse("h{l}[i]"), True
            bodies = [self.changed(rewritten, substitute(tree, {"h": "g"}), entries) for tree in (start, step)]
        elif kind == "tangent":
            target = parse("d(h{l}[i], s)")

            def tangent(reference):
                return substitute(reference, {"h": "g"}) if name_of(reference) == "h" else calculus.same(reference, "s")

            bodies = [calculus.derivative(tree, tangent, "s") for tree in (start, step)]
        else:
            target, first, then = parse("d(C, h{l}[i])"), "g{L}[i]", "g{l}[i]"
            sheet.definitions.append(Definition("C", (), parse("sum(k in 1..n, z[k] * h{L}[k]^2)")))
            slope = calculus.local(substitute(step, {"i": "j"}), parse("h{l}[i]"))
            bodies = [parse("2 * z[i] * h{L}[i]"), form("sum(j in 1..n, g{l+1}[j] * A)", A=slope)]
            right = form("sum(j in 1..n, d(C, h{l+1}[j]) * A)", A=slope)
            self.claim("recurrence", target, right, steps, sure=sure)
        for name, faulty in random.sample([("g", None), ("g0", 0), ("g1", 1)], 3):
            for at, (head, loops) in enumerate([(first, entries), (then, steps)]):
                body = self.changed(_slip_in_value, bodies[at], entries) if at == faulty else bodies[at]
                sheet.definitions.append(
                    Definition(substitute(parse(head), {"g": name}), loops, substitute(body, {"g": name}))
                )
            origin = "mutated" if faulty is not None else "true" if sure else "unsure"
            sheet.claims.append(Claim(parse(name + "{l}[i]"), target, every, None, origin, "recurrence"))

    def whole_tensors(self):
        """Matrix notation against the same thing entry by entry."""
        random = self.random
        self.leaves = ["s"]
        for _ in range(4):
            shape = random.choice([(), ("n",), ("n",), ("m",), ("n", "m"), ("n", "n")])
            whole, entry = tensors.tensor(random, shape, random.choice([1, 2, 2]))
            loops = tuple((index, "1", size) for index, size in zip("ij", shape, strict=False))
            at = [index for index, _, _ in loops]
            if random.random() < 0.5:
                self.claim("notation", ("[]", whole, *at) if at else whole, entry, loops)
                continue
            variable, more = self.place(random.choice(sorted(free(whole) & {*"sxzvWMN"})), ["k8", "k9"])
            at += [index for index, _, _ in more]
            left = "d", whole, name_of(variable)
            self.claim("notation", ("[]", left, *at) if at else left, calculus.local(entry, variable), loops + more)

    def linear_algebra(self):
        for _ in range(3):
            left, right, wrong = tensors.law(self.random)
            self.sheet.claims += [
                Claim(left, right, topic="matrices"),
                Claim(left, wrong, (), None, "mutated", "matrices"),
            ]


def _slip_in_value(random, tree, other, integer):
    """A definition must fit, so only its value may slip."""
    path, part = random.choice(list(values(tree)))
    return put(tree, path, form(random.choice(["-A", "A + 1", "2 * A", "abs(A)", "where(n > 1, A, 0)"]), A=part))


def scope_of(loops):
    scope = {}
    for index, _, high in loops:
        scope.setdefault(high, []).append(index)
    return scope


def partial_operations(tree):
    return Counter(part[0] for _, part in walk(tree) if part[0] in ("/", "^", "log", "sqrt"))


def bound_in(tree):
    return {part[1] for _, part in walk(tree) if part[0] in BINDERS}


_KINDS = [Generator.identities] * 7 + [Generator.derivatives] * 4 + [Generator.ties] * 3 + [Generator.backward_pass] * 2
_KINDS += [Generator.recurrence] * 2 + [Generator.whole_tensors, Generator.linear_algebra]


def generated(seed):
    generator = Generator(seed)
    _KINDS[seed % len(_KINDS)](generator)
    return generator.sheet
