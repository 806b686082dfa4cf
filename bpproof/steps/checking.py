"""From a backward pass to gradients whose every step the kernel has passed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from bpproof.model import nodes, terms
from bpproof.model.model import Model
from bpproof.model.order import Part
from bpproof.model.source import InputError
from bpproof.model.statements import Claim, Definition, Loop
from bpproof.prove.prover import NoProof, Proof, Prover
from bpproof.steps.backward import NO_FOLDING, ONE_STEP, SEARCH, Backward, Equation, Line
from bpproof.steps.derivation import Chain, Derivation, Gradient, Step
from bpproof.steps.formulas import Formula, entry
from bpproof.steps.graph import Graph, Node, Run
from bpproof.steps.notation import Letters, Names, extended
from bpproof.steps.slopes import lift
from bpproof.steps.spelling import NoMatrixForm, Speller

Progress = Callable[[int, int], None]
"""Is told how many equations have been checked, and how many there are."""


@dataclass(frozen=True)
class Style:
    steps: bool = True
    """If not, the result is for a program: only it is given, and every gradient gets a new name."""
    folding: bool = True
    """If not, the result also holds off the definitions and assumptions, so that it can be differentiated again."""


class _Unchecked(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason


def derivation(
    model: Model, target: str, variables: Sequence[Part], style: Style, progress: Progress | None = None
) -> Derivation:
    """Where the kernel cannot follow the way to a closed form, a plainer one is tried."""
    graph = Graph(model.network, target, variables)
    wanted = list(dict.fromkeys(graph.nodes[part] for part in variables))
    own = _own_names(graph) if style.steps else {}
    effort = {"": SEARCH if style.folding else NO_FOLDING}
    while True:
        backward = Backward(graph, wanted, own, effort)
        writer = _Writer(model, backward, own, wanted, style)
        gradients, failures = [], {}
        for done, equation in enumerate(writer.equations, 1):
            try:
                gradients.append(writer.gradient(equation))
            except _Unchecked as error:
                failures[equation.run.name] = equation, error.reason
            if progress:
                progress(done, len(writer.equations))
        if not failures:
            return Derivation(writer.model, nodes.Named(target), writer.definitions, tuple(gradients))
        for name, (equation, reason) in failures.items():
            effort[name] = max(effort.get(name, SEARCH), effort[""]) + 1
            if effort[name] > ONE_STEP:
                cause = f"the kernel could not check the gradient of `{target}` in `{name}`: {reason}"
                raise equation.run.clause.statement.error(cause, help="give the parts of what reads it their own names")


def check(prover: Prover, model: Model, claim: Claim, insist: bool = False) -> Proof | NoProof:
    """Ask the kernel about a claim of one link. With `insist`, the longer searches are tried too."""
    prover.theorems.clear()  # each step is local, and lemmas would make the cost grow with the square of the depth
    try:
        identity = model.checked(claim).link(0, 1)
    except InputError as error:
        return NoProof(error.cause)
    proof = prover.prove(identity, claim.name)
    if insist and isinstance(proof, NoProof) and not proof.final:
        return prover.prove(identity, claim.name, thorough=True)
    return proof


def _own_names(graph: Graph) -> dict[Node, str]:
    """The names that the author has given to gradients of the target."""
    found = {}
    for clause in (clause for clauses in graph.network.clauses.values() for clause in clauses):
        e = lift(clause.body) if isinstance(clause.body, terms.Derivative) else None
        if e and e.head == "d" and e.args[0] is graph.top and e.args[1].indices == lift(clause.entry).indices:
            for node in graph.by_name.get(e.args[1].head[0], ()):
                members = node.run.members
                ends = (members.low, members.high) if members else ()
                fits = clause.shape(node.run.member) == node.run.clause.shape(node.run.member)
                if fits and all(graph.root.entails(clause.covers(end)) for end in ends):
                    found[node] = clause.name
    return found


class _Writer:
    def __init__(self, model: Model, backward: Backward, own: dict[Node, str], wanted: list[Node], style: Style):
        self.graph, self.style, self.letters = backward.graph, style, Letters(model)
        self.effort = backward.effort
        ordered = _in_backward_order(backward)
        # A gradient that comes straight from an arbitrary functional gets a name, but there is nothing to derive.
        worked = {e.node for e in ordered if not _is_given(e.result, e.run) or e.node in wanted or not style.steps}
        self.equations = [e for e in ordered if e.node in worked]
        self.labels = self._labels(model)
        named = [*backward.read, *(() if style.steps else wanted)]
        new = [node for node in dict.fromkeys(e.node for e in ordered) if node in named and node not in own]
        self.names = own | self._new_names(model, new)
        speller = self.letters.speller
        self.letters.speller = replace(speller, taken=speller.taken | set(self.names.values()))
        self.definitions = tuple(self._definition(node) for node in new)
        self.model = extended(model, self.definitions)
        self.prover = Prover(self.model.network)

    def _new_names(self, model: Model, new: Collection[Node]) -> dict[Node, str]:
        """`delta` for the one family of layers, as in every textbook, and `dZ` for the gradient in any other `Z`."""
        names, by_quantity = Names(model), {}
        layers = {node.run.name for node in new if self._is_layer(node)}
        prefix = "grad_" if any(f"d{node.run.name}" in names.taken for node in new) else "d"
        for quantity in dict.fromkeys(node.run.name for node in new):
            is_layer = self.style.steps and layers == {quantity}
            by_quantity[quantity] = names.new(*["delta"] * is_layer, prefix + quantity)
        return {node: by_quantity[node.run.name] for node in new}

    def _is_layer(self, node: Node) -> bool:
        """Whether it is a family of weighted inputs, before any activation."""
        parts = self.graph.definitions.body(node.run.clause).terms
        return bool(node.run.members) and node.reads_param and all(t.kind in ("sum", "entry", "mul") for t in parts)

    def _labels(self, model: Model) -> dict[Equation, str]:
        names = Names(Model())
        names.taken = {claim.name for claim in model.claims}
        return {e: names.new(f"d{e.run.name}") for e in self.equations}

    def _definition(self, node: Node) -> Definition:
        speller, run = self.letters.for_run(node.run), node.run
        body = nodes.D(nodes.Named(self.graph.target.name), _variable(speller, run))
        member = None if run.member is None else speller.integer(run.member)
        return Definition(name=self.names[node], member=member, body=body, loops=tuple(map(speller.loop, run.loops)))

    def _rename(self, run: Run, e: Formula) -> Formula:
        if e.head != "d" or e.args[0] is not self.graph.top:
            return e
        read, context = e.args[1], self.graph.context(run)
        found = self.graph.by_name[read.head[0]]
        names = {self.names.get(node) for node in found if not context.excludes(node.run.covers(read))}
        if len(names) > 1 and read.member and not read.member.free <= run.entry.free:  # inside a sum over members
            names = {self.names.get(node) for node in found if node.run.loops}
        name = names.pop() if len(names) == 1 else None
        return e if name is None else entry(name, read.member, ())

    def gradient(self, equation: Equation) -> Gradient:
        run, label = equation.run, self.labels[equation]
        speller = replace(self.letters.for_run(run, self.graph.lead), rename=lambda e: self._rename(run, e))
        axes, left = (*self.graph.lead, *run.axes), self.graph.gradient(run.entry)
        loops = tuple(map(speller.loop, run.loops))
        formulas = [line.formula for line in equation.lines]
        stated = [
            a for a in axes if not all(speller.implies_range(Formula("add", args=(left, e)), a) for e in formulas)
        ]
        ranges = tuple(map(speller.loop, axes))
        body = speller.whole(equation.result, axes)
        whole = None if body is None else Chain(speller(left, axes), (Step(body, "in matrix form"),), loops)
        if whole and not self.style.steps and isinstance(self._prove(whole.left, whole.result, loops, label), Proof):
            return Gradient(label, _variable(speller, run), whole, whole)
        by_entry, conditions = self._checked(Chain(speller(left), (), loops + ranges), equation, speller, label)
        if whole and whole.result == by_entry.result:
            whole = replace(whole, steps=by_entry.steps[-1:])
        elif whole and not self._agrees(whole, by_entry, ranges):
            whole = None
        by_entry = replace(by_entry, loops=(*loops, *map(speller.loop, stated)))
        return Gradient(label, _variable(speller, run), by_entry, whole, conditions, ranges)

    def _agrees(self, whole: Chain, by_entry: Chain, axes: Sequence[Loop]) -> bool:
        """Whether the matrix form has those entries, and their number."""
        body = nodes.Entry(whole.result, *[axis.variable for axis in axes]) if axes else whole.result
        return isinstance(self._prove(body, by_entry.result, by_entry.loops, ""), Proof) and not (
            self.model.checked(Claim(name="", sides=(whole.left, whole.result), loops=whole.loops)).link(0, 1).doubts
        )

    def _checked(self, chain: Chain, equation: Equation, speller: Speller, label: str) -> tuple[Chain, tuple[str, ...]]:
        """A line on the way may be left out, if the kernel can pass from the one before to the one after."""
        try:
            steps = list(self._steps(equation, speller, chain.left))
        except NoMatrixForm:
            raise _Unchecked("the language has no way to write it") from None
        if not self.style.steps:
            proof = self._prove(chain.left, steps[-1].expression, chain.loops, label)
            if isinstance(proof, Proof):
                return replace(chain, steps=(steps[-1],)), proof.conditions
        passed: list[Step] = []
        conditions: dict[str, None] = {}
        for step in steps:
            before = passed[-1].expression if passed else chain.left
            proof = self._prove(before, step.expression, chain.loops, label, insist=step is steps[-1])
            if isinstance(proof, Proof):
                passed.append(step)
                conditions |= dict.fromkeys(proof.conditions)
            elif step is steps[-1] and not (passed and self.style.steps and self._is_last_resort(equation)):
                raise _Unchecked(proof.reason)
        return replace(chain, steps=tuple(passed)), tuple(conditions)

    def _is_last_resort(self, equation: Equation) -> bool:
        """If so, the chain rule with its `partial` left in is better than nothing."""
        return self.effort.get(equation.run.name) == ONE_STEP

    def _prove(
        self, left: sp.Expr, right: sp.Expr, loops: tuple[Loop, ...], label: str, insist: bool = False
    ) -> Proof | NoProof:
        return check(self.prover, self.model, Claim(name=label, sides=(left, right), loops=loops), insist)

    def _steps(self, equation: Equation, speller: Speller, left: sp.Expr) -> Iterator[Step]:
        """Lines that change nothing that a reader sees are left out, unless there is no other."""
        shown = [left]
        for line in equation.lines:
            e = speller(line.formula)
            if _is_given(line.formula, equation.run) and line is not equation.lines[-1]:
                continue
            if e != shown[-1] or (line is equation.lines[-1] and len(shown) == 1):
                shown.append(e)
                yield self._step(line, e, equation.run, speller)

    def _step(self, line: Line, e: sp.Expr, run: Run, speller: Speller) -> Step:
        names = [name for name in line.names if name]
        subjects, listed = tuple(_subject(name, line, speller) for name in names), _listed(["{}"] * len(names))
        definitions = f"the definition{'s' * (len(names) > 1)} of {listed}"
        if _is_given(line.formula, run):
            reason = f"only {listed} reads it"
        elif line.move == "fold":
            parts = [definitions] * bool(names) + ["the assumptions"] * ("" in line.names)
            reason = " and ".join(parts) or "collecting terms"
        elif not names:
            reason = "nothing that leads to {} reads it"
            subjects = (nodes.Named(self.graph.target.name),)
        else:
            reason = {
                "chain rule": f"the chain rule, through {listed}",
                "differentiate": f"differentiating {definitions}",
                "both": f"the chain rule at {{}}, and {definitions}",
            }[line.move]
            subjects = (nodes.Named(line.subject.run.name), *subjects) if line.move == "both" else subjects
        return Step(e, reason, subjects, line.names)


def _subject(name: str, line: Line, speller: Speller) -> sp.Expr:
    """The member that a step goes through, if there is just one, or else the name."""
    members = {read.member for read in line.readers if read.head[0] == name}
    member = members.pop() if len(members) == 1 else None
    if member is None or not member.free <= speller.letters.keys():
        return nodes.Named(name)
    return nodes.Named(name)(speller.integer(member))


def _is_given(e: Formula, run: Run) -> bool:
    return e.kind == "slope" and e.head == "given" and e.args[1] is run.entry


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _variable(speller: Speller, run: Run) -> sp.Expr:
    name = nodes.Named(run.name)
    return name if run.member is None else name(speller.integer(run.member))


def _in_backward_order(backward: Backward) -> list[Equation]:
    """A gradient that no other reads comes as soon as it can be computed."""
    graph = backward.graph
    leaves: dict[Node, tuple[int, ...]] = {}
    for e in (e for e in backward.equations if e.node not in backward.read):
        stages = [node.place[0] for node in graph.needs(graph.context(e.run), e.result)]
        leaves[e.node] = min(leaves.get(e.node, (len(graph.sources),)), (min(stages, default=len(graph.sources)), -1))
    return sorted(backward.equations, key=lambda e: [-n for n in leaves.get(e.node, e.node.place)])
