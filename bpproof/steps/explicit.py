"""Derivatives as definitions: the backward pass, ready for a code generator."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

import sympy as sp

from bpproof.model import nodes, terms
from bpproof.model.build import within_limits
from bpproof.model.model import Model
from bpproof.model.network import Clause, Network, indices_of, rows_of
from bpproof.model.order import Part
from bpproof.model.statements import Claim, Definition, Loop, Statement
from bpproof.prove.prover import NoProof, Prover
from bpproof.steps.algorithm import gradient_names, recurrence
from bpproof.steps.checking import Style, check, derivation
from bpproof.steps.context import Context, Rewrite
from bpproof.steps.formulas import ZERO, Formula, add, entry, guards, same, slope, substitute
from bpproof.steps.graph import Definitions, run_of
from bpproof.steps.notation import Letters, Names, extended, with_statements
from bpproof.steps.parts import with_named_arguments, with_named_products
from bpproof.steps.slopes import slopes

MOST_LAYERS_APART = 12


def explicit(model: Model, expressions: Iterable[sp.Expr]) -> tuple[Model, list[sp.Expr]]:
    """A model and expressions with the same values, in which no derivative is left but that of a functional.

    An expression is a whole tensor or a scalar. A bare family, also as in `d(C, W)`, gives the name of a family.
    """
    names, results = Names(model), []
    added: list[Definition] = []
    for e in (sp.sympify(e, strict=True) for e in expressions):
        if e.has(nodes.D, nodes.Partial):
            name = names.new("result")
            added += _definitions_of(name, e, model)
            e = nodes.Named(name)
        results.append(e)
    roots = {symbol.name for e in results for symbol in e.atoms(sp.Symbol)}
    model = _without_derivatives(extended(model, added), roots)
    return model, results


def differentiable(model: Model, target: str) -> Model:
    """The model, with the derivatives that the target reads worked out so that it can be differentiated."""
    if not any(holds_derivative(model.network, name) for name in model.network.order.upstream([target])):
        return model
    return _without_derivatives(model, {target}, again=True)


def holds_derivative(network: Network, name: str) -> bool:
    bodies = [clause.body for clause in network.clauses[name] if clause.body]
    return any(isinstance(part, terms.Derivative) for body in bodies for part in body.walk())


def _definitions_of(name: str, e: sp.Expr, model: Model) -> Iterator[Definition]:
    """Definitions that give the expression a name: one for each run of the bare family in it, if there is one."""
    network = model.network
    bare = e.xreplace({member: sp.Dummy() for member in e.atoms(nodes.Member)}).atoms(sp.Symbol)
    families = sorted((s for s in bare if s.name in network.clauses and network.is_family(s.name)), key=str)
    if not families:
        yield Definition(name=name, body=e)
        return
    variable = e.args[1] if isinstance(e, (nodes.D, nodes.Partial)) and e.args[1] in families else families[0]
    letters = Letters(model)
    for run in map(run_of, network.clauses[variable.name]):
        speller = letters.for_run(run)
        member = speller.integer(run.entry.indices[0])
        at = {m: m for m in e.atoms(nodes.Member)} | {family: nodes.Member(family, member) for family in families}
        yield Definition(name=name, member=member, body=e.xreplace(at), loops=tuple(map(speller.loop, run.loops)))


def _without_derivatives(model: Model, roots: set[str], again: bool = False) -> Model:
    """With `again`, the results will be differentiated in turn."""
    # What `partial` means depends on how a definition is written, so it is worked out before that is rewritten.
    for name in reversed(_pending(model, roots)):
        while (next_model := _Round(model, [name], set(), again).without_partials()) is not model:
            model = next_model
    final: set[str] = set()
    while pending := [name for name in _pending(model, roots) if name not in final]:
        with within_limits(model.network.clauses[pending[0]][0].statement):
            model = _Round(model, pending, final, again).next_model()
    return model


def _pending(model: Model, roots: set[str]) -> list[str]:
    network = model.network
    return [name for name in network.order.upstream(roots & network.clauses.keys()) if holds_derivative(network, name)]


class _Round:
    """One move on the first quantity that holds a derivative. Those that can hold no fewer are added to `final`."""

    def __init__(self, model: Model, pending: Sequence[str], final: set[str], again: bool) -> None:
        self.model, self.network, self.final, self.again, self.first = model, model.network, final, again, pending[0]
        self.definitions = Definitions(model.network)
        clauses = [clause for name in pending for clause in self.network.clauses[name] if clause.body]
        self.bodies = {clause: self._body(clause) for clause in clauses}
        self.aliases: dict[Formula, Definition] = {}

    def _body(self, clause: Clause) -> Formula:
        at = dict(zip(indices_of(clause.ranges), run_of(clause).entry.indices, strict=True))
        return substitute(self.definitions.body(clause), at)

    def _slopes(self, name: str | None = None) -> list[Formula]:
        bodies = [body for clause, body in self.bodies.items() if name in (None, clause.name)]
        return [part for body in bodies for part in body.walk() if part.kind == "slope"]

    def without_partials(self) -> Model:
        changed = self._rewritten(lambda context, e: self._forwards(context, e) if e.head == "partial" else e)
        return _replaced(self.model, self._checked(self.model, changed)) if changed else self.model

    def next_model(self) -> Model:
        for e in self._slopes(self.first):
            if _is_of_a_name(e):
                return self._backwards(e.args[0].head[0])
        changed = self._rewritten(self._forwards, self.first)
        if not changed:
            self.final.add(self.first)
            return self.model
        model = extended(self.model, self.aliases.values())
        return _replaced(model, self._checked(model, changed))

    def _rewritten(self, rewrite: Rewrite, name: str | None = None) -> dict[Clause, Formula]:
        def innermost_first(context: Context, e: Formula) -> Formula:
            # `partial` holds an inner derivative fixed, but would not hold the formula for one.
            u = e.args[0] if e.head == "partial" else context.replaced(e.args[0], "slope", innermost_first)
            return rewrite(context, e) if u is e.args[0] else slope(e.head, u, e.args[1])

        found = {}
        for clause, body in self.bodies.items():
            run = run_of(clause)
            context = self.definitions.root.assume(rows_of((*run.loops, *run.axes)))
            if name in (None, clause.name) and (new := context.replaced(body, "slope", innermost_first)) is not body:
                found[clause] = context.settled(new)
        return found

    def _checked(self, model: Model, bodies: Mapping[Clause, Formula]) -> dict[Statement, Definition]:
        """New definitions, each of which the kernel has shown to agree with the old one."""
        letters, prover, found = Letters(model), Prover(model.network), dict[Statement, Definition]()
        for clause, body in bodies.items():
            new = found[clause.statement] = letters.definition(clause.name, run_of(clause), body)
            name = nodes.Named(new.name) if new.member is None else nodes.Named(new.name)(new.member)
            claim = Claim(name=new.name, sides=(name[new.indices] if new.indices else name, new.body), loops=new.loops)
            if isinstance(proof := check(prover, model, claim, insist=True), NoProof):
                raise clause.statement.error(f"the kernel could not check a formula for a derivative: {proof.reason}")
        return found

    # From the target back to all its variables at once

    def _backwards(self, target: str) -> Model:
        if (model := with_named_products(with_named_arguments(self.model, target), target)) is not self.model:
            return model
        asked = [e for e in self._slopes() if _is_of_a_name(e) and e.args[0].head[0] == target]
        variables = dict.fromkeys(e.args[1].head[0] for e in asked)
        parts = [Part(name, n) for name in variables for n in range(len(self.network.clauses[name]))]
        found = derivation(self.model, target, parts, Style(steps=False, folding=self._may_fold()))
        names = gradient_names(found)

        def named(_: Context, e: Formula) -> Formula:
            u, v = e.args
            is_found = _is_of_a_name(e) and u.head[0] == target
            return entry(names[v.head[0]], v.member, u.subscripts + v.subscripts) if is_found else e

        self.final.update(names.values())
        rewritten = self._checked(found.model, self._rewritten(named))
        model = _replaced(extended(self.model, recurrence(found, {})), rewritten)
        order, changed = self.network.order, {new.name for new in rewritten.values()}
        return _pairs_apart(model, changed.union(names.values(), *map(order.downstream, changed)))

    def _may_fold(self) -> bool:
        """`a * (1 - a)` has the value of `sigmoid'(z)`, but not its derivative in `a`. So too with assumptions."""
        order = self.network.order
        holders = {clause.name for clause in self.bodies}
        assumed = self.network.cone(test for each in self.network.hypotheses for test in each.tests)
        for u, v in (e.args for e in self._slopes()):
            is_tied = v.head[0] in assumed or any(clause.body for clause in self.network.clauses[v.head[0]])
            if is_tied and ("slope" in u.kinds or not holders.isdisjoint(order.upstream(u.names))):
                return False
        return not self.again

    # From a formula to the names that it reads

    def _forwards(self, context: Context, e: Formula) -> Formula:
        u, v = e.args
        if e.head == "d" and u.kind == "entry" and u.member is not None and not u.member.free:
            return slope("d", self._alias(u), v)
        if e.head == "d" and not u.free and u.kind != "entry":
            return slope("d", self._alias(u), v)
        result = self._change(context, u, v, MOST_LAYERS_APART if e.head == "d" else None)
        return e if "unknown" in result.kinds else result

    def _alias(self, u: Formula) -> Formula:
        """A name for a scalar, or for one member of a family."""
        whole = entry(u.head[0], u.member, ()) if u.kind == "entry" else u
        if whole not in self.aliases:
            speller = Letters(self.model).speller
            body = nodes.Named(u.head[0])(speller.integer(u.indices[0])) if u.kind == "entry" else speller(u)
            name = Names(extended(self.model, self.aliases.values())).new("target")
            self.aliases[whole] = Definition(name=name, body=body)
        return entry(self.aliases[whole].name, None, u.subscripts if u.kind == "entry" else ())

    def _change(self, context: Context, u: Formula, v: Formula, depth: int | None) -> Formula:
        """The derivative through one definition if there is no `depth`, or else through up to that many."""
        if u.kind == "entry":
            clauses = [c for c in self.network.clauses[u.head[0]] if not context.excludes(c.covers(u.member))]
            bodies = [(c.covers(u.member), self.definitions.at(c, u)) for c in clauses if c.body or depth is None]
        else:
            bodies = [((), u)]
        parts = []
        for rows, body in bodies:
            inner = context.assume(rows)
            for name in sorted(body.names if depth is not None else body.names & v.names):
                for (ranges, read), rate in slopes(inner, body, name).items():
                    there = Context(inner.facts.assume(rows_of(ranges)), inner.depth + len(ranges)).guarded(rate)
                    change = same(read, v) if depth is None else self._of_entry(there, read, v, depth - 1)
                    parts += [guards(rows) * inner.total(ranges, rate * term) for term in change.terms]
        return add([*parts, same(u, v) if u.kind == "entry" and depth is not None else ZERO])

    def _of_entry(self, context: Context, read: Formula, v: Formula, depth: int) -> Formula:
        name, source, order = read.head[0], v.head[0], self.network.order
        if source not in order.sources(name):
            return same(read, v)
        if read.member is not None and v.member is not None:
            least, most = order.offsets(name, source)
            gap = v.member - read.member
            rows = [row for bound, row in ((least, gap), (-most, -gap)) if bound > -inf for row in [row - int(bound)]]
            if rows and context.excludes(rows):
                return same(read, v)
        if read.member is None or not read.member.free:
            return slope("d", read, v)
        if not depth:
            cause = f"the derivative of every member of `{name}` in `{source}` has no formula of fixed length"
            raise self.network.clauses[self.first][0].statement.error(cause, help="ask for one member at a time")
        return self._change(context, read, v, depth)


def _is_of_a_name(e: Formula) -> bool:
    return e.head == "d" and e.args[0].kind == "entry" and e.args[0].member is None


def _pairs_apart(model: Model, names: set[str]) -> Model:
    """At depth 2 no clause of a gradient has a run of members, so none states the width of `g{l}` for every `l`.

    What reads such a family is therefore defined one member at a time.
    """
    statements: list[Statement] = []
    for s in model.statements:
        loop = (
            s.loops[0] if isinstance(s, Definition) and s.name in names and s.member is not None and s.loops else None
        )
        if loop and loop.low.is_Integer and loop.high == loop.low + 1:
            statements += [replace(s, loops=(Loop(loop.variable, end, end), *s.loops[1:])) for end in loop[1:]]
        else:
            statements.append(s)
    return with_statements(model, statements)


def _replaced(model: Model, new: Mapping[Statement, Definition]) -> Model:
    return with_statements(model, [replace(new[s], span=s.span) if s in new else s for s in model.statements])
