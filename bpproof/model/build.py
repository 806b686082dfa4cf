"""From statements in any order to a checked Network: names resolved, shapes inferred, no cycles, everything fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from math import inf

import sympy as sp

from bpproof.model import statements as written
from bpproof.model import terms
from bpproof.model.claims import comparisons
from bpproof.model.elaborate import Elaborator, Pending, Read
from bpproof.model.facts import Facts
from bpproof.model.integers import ONE, Linear, Unknown, table
from bpproof.model.network import Clause, Hypothesis, LabelDeclaration, Network, SizeDeclaration, facts_from
from bpproof.model.nodes import AllOf
from bpproof.model.order import Edge, Order, Part, components
from bpproof.model.scope import Scope
from bpproof.model.source import InputError
from bpproof.model.tensors import Operations, shape_text
from bpproof.model.terms import Range
from bpproof.model.text import text

Quantity = written.Declaration | written.Definition


@contextmanager
def within_limits(statement: written.Statement) -> Iterator[None]:
    try:
        yield
    except OverflowError as error:
        raise statement.error(str(error)) from None
    except RecursionError:
        raise statement.error("the statement is nested too deeply", help="give its parts names") from None


def build(statements: Sequence[written.Statement]) -> Network:
    network = Network()
    named = _by_name(statements)
    quantities = {
        name: group for name, all_ in named.items() if (group := [s for s in all_ if isinstance(s, Quantity)])
    }
    network.clauses = {name: [] for name in quantities}
    network.functions = {s.name: s for s in statements if isinstance(s, written.Function)}
    _declare_sizes(network, [s for s in statements if isinstance(s, written.Size)])
    for labels in (s for s in statements if isinstance(s, written.Labels)):
        _declare_labels(network, labels)
    assumptions = [s for s in statements if isinstance(s, written.Assumption)]
    parts = [replace(s, condition=part) for s in assumptions for part in _parts_of(s.condition)]
    on_values = [s for s in parts if _names_in(s.condition, network) & quantities.keys()]
    for assumption in (s for s in parts if s not in on_values):
        _assume(network, assumption)
    network.order = _define(network, quantities)
    for function in network.functions.values():
        _check_function(network, function)
    for assumption in on_values:
        _assume(network, assumption)
    return network


def _by_name(statements: Sequence[written.Statement]) -> dict[str, list[written.Introduction]]:
    named: dict[str, list[written.Introduction]] = {}
    for statement in statements:
        if isinstance(statement, written.Introduction):
            group = named.setdefault(statement.name, [])
            group.append(statement)
            if len(group) > 1 and not all(
                isinstance(s, Quantity) and s.member is not None for s in (group[0], statement)
            ):
                raise statement.error(
                    f"`{statement.name}` is given a meaning twice{_line(group[0])}", help="rename one"
                )
    return named


def _line(first: written.Statement) -> str:
    return f" (first on line {first.span.line})" if first.span else ""


def _parts_of(condition: sp.Basic) -> list[sp.Basic]:
    is_conjunction = isinstance(condition, (sp.And, AllOf))
    return [part for each in condition.args for part in _parts_of(each)] if is_conjunction else [condition]


def _names_in(expression: sp.Basic, network: Network) -> set[str]:
    """The names that it mentions, also through the functions that it calls."""
    names: set[str] = set()
    seen, pending = set(), [expression]
    while pending:
        e = pending.pop()
        if isinstance(e, sp.Symbol) and e.name not in names and not (e.is_integer and e.name in network.clauses):
            names.add(e.name)
            function = network.functions.get(e.name)
            if function and function.body is not None:
                pending.append(function.body.xreplace({p: sp.Dummy() for p in function.parameters}))
        elif id(e) not in seen:
            seen.add(id(e))
            pending += e.args
    return names


def _reader(network: Network, statement: written.Statement) -> Elaborator:
    return Elaborator(network, statement, facts_from(Facts(), network.hypotheses))


def _require_fit(reader: Elaborator, ranges: Sequence[Range]) -> None:
    known = [cases for each in reader.network.hypotheses if (cases := each.cases) is not None]
    for doubt in reader.doubts(reader.obligations, ranges, known):
        help = "mend the shapes or the range; if it fits only at some sizes, say so with `assume`"
        raise InputError(doubt.cause, doubt.span, help)


# Sizes, labels, functions and assumptions


def _declare_sizes(network: Network, sizes: list[written.Size]) -> None:
    by_name = {size.name: size for size in sizes}
    needs = {}
    for size in sizes:
        parts = [*(bound for loop in size.loops for bound in loop[1:]), size.value]
        mentioned = {name for part in parts if isinstance(part, sp.Basic) for name in _names_in(part, network)}
        needs[size.name] = sorted(mentioned & by_name.keys())
    for name, *others in components(needs):
        if others or name in needs[name]:
            raise by_name[name].error(f"the size `{name}` is defined from itself")
        with within_limits(by_name[name]):
            network.sizes[name] = _size(network, by_name[name])
    network.sizes = {name: network.sizes[name] for name in by_name}


def _size(network: Network, size: written.Size) -> SizeDeclaration:
    reader = _reader(network, size)
    members, scope = _members(reader, size)
    where = (members.index.linear,) if members else ()
    if size.value is None:
        value = Unknown("size", size.name, where).linear
    elif isinstance(size.value, tuple):
        if not members or members.low.terms or (members.high - members.low + 1) is not ONE * len(size.value):
            raise size.error(f"`{size.name}` needs one value for each member, and a fixed number of members")
        value = table((size.name, members.low.constant, size.value), members.index.linear)
    else:
        value = reader.linear(size.value, scope)
    _no_free_indices(reader, members)
    if min(size.value) < 1 if isinstance(size.value, tuple) else not value.terms and value.constant < 1:
        raise size.error(f"the size `{size.name}` must be at least 1")
    if not reader.given.entails(value - 1):
        positive = terms.IndexTest(">", value)
        network.hypotheses.append(Hypothesis((members,) if members else (), (positive,), f"{value} >= 1"))
    _require_fit(reader, (members,) if members else ())
    return SizeDeclaration(members, value)


def _declare_labels(network: Network, labels: written.Labels) -> None:
    reader = _reader(network, labels)
    if labels.member is not None:
        raise labels.error("an `index` cannot be a family", help=f"give it one more axis: `{labels.name}[T]`")
    low, high, *shape = (reader.linear(e, Scope()) for e in (labels.low, labels.high, *labels.shape))
    _no_free_indices(reader, None)
    _require_fit(reader, ())
    network.labels[labels.name] = LabelDeclaration(tuple(shape), low, high)


def _check_function(network: Network, function: written.Function) -> None:
    reader = _reader(network, function)
    if function.member is not None and [loop.variable for loop in function.loops] != [function.member]:
        raise function.error(
            "a family of functions needs one range", help=f"`function {function.name}{{l}} for l in 1..L`"
        )
    members, scope = _members(reader, function)
    if function.body is not None:
        names = {**scope.names, **{p: terms.Parameter(p.name) for p in function.parameters}}
        with within_limits(function):
            reader.function_body(function, replace(scope, names=names)).at(())
    _no_free_indices(reader, members)
    _require_fit(reader, (members,) if members else ())


def _assume(network: Network, assumption: written.Assumption) -> None:
    reader = _reader(network, assumption)
    with within_limits(assumption):
        reader.open_loops(assumption.loops, Scope())
        parts = list(comparisons(reader, assumption.condition, Scope()))
        ranges = reader.settle_free()
        _require_fit(reader, ranges)
        network.hypotheses += [part.hypothesis(ranges) for part in parts]


# Quantities


def _members(reader: Elaborator, statement: written.Introduction) -> tuple[Range | None, Scope]:
    """The members that a statement covers, and a scope in which its loop variable is given by the member."""
    if statement.member is None:
        return None, Scope()
    loops = [loop for loop in statement.loops if statement.member.has(loop.variable)]
    binder = reader.binder(loops[0].variable if loops else sp.Dummy("l"))
    m = binder.index.linear
    member = reader.linear(statement.member, Scope({loop.variable: m for loop in loops[:1]}))
    step = member.coefficient(binder.index)
    offset = member - m * step
    if reader.free or offset.free or abs(step) != len(loops):
        unbound = next(iter(reader.free), "l")
        cause = f"cannot tell which members `{statement.name}{{{text(statement.member)}}}` covers"
        raise statement.error(cause, statement.member, f"a member index needs a range: `for {unbound} in 1..L`")
    if not loops:
        binder.bounds = member, member
    else:
        ends = [reader.linear(bound, Scope()) * step + offset for bound in loops[0][1:]]
        binder.bounds = (ends[0], ends[1]) if step > 0 else (ends[1], ends[0])
    reader.free[binder.symbol] = binder
    return binder.range, Scope({binder.symbol: (m - offset) * step} if loops else {})


def _no_free_indices(reader: Elaborator, members: Range | None, axes: Sequence[sp.Symbol] = ()) -> None:
    for symbol, binder in reader.free.items():
        if symbol in axes or (members and binder.index is members.index):
            continue
        if binder.bounds is None:
            reader.settle(binder, ())  # raises if it is not an index at all
        help = f"sum over it, `sum({symbol.name}, ...)`, or add it to the left side"
        raise reader.statement.error(f"the index `{symbol.name}` appears only on the right", symbol, help)


@dataclass(frozen=True)
class _Draft:
    clause: Clause
    reader: Elaborator


def _draft(network: Network, statement: Quantity, given: Facts) -> _Draft:
    reader = Elaborator(network, statement, given)
    members, scope = _members(reader, statement)
    if isinstance(statement, written.Declaration):
        axes = Operations(reader, scope, sp.S.One).axes([reader.linear(e, scope) for e in statement.shape], "i")
        _no_free_indices(reader, members)
        _check_value(statement, [axis.high for axis in axes], members)
        return _Draft(Clause(statement.name, statement.role, members, axes, None, statement.value, statement), reader)
    reader.open_loops([loop for loop in statement.loops if loop.variable not in scope.names], scope)
    if len(set(statement.indices)) < len(statement.indices) or set(statement.indices) & scope.names.keys():
        raise statement.error("an index stands twice on the left side", help="use a new index and `kron`")
    for symbol in statement.indices:
        if symbol not in reader.free:
            reader.free[symbol] = reader.binder(symbol)
    body = reader.tensor(statement.body, scope)
    _no_free_indices(reader, members, statement.indices)
    reader.settle_free()
    axes = tuple(reader.free[symbol].range for symbol in statement.indices)
    if axes and body.shape:
        raise statement.error(f"one entry of `{statement.name}` is set to a tensor of shape {shape_text(body.shape)}")
    rest = Operations(reader, scope, statement.body).axes(body.shape, "i")
    for axis in axes:
        if axis.low is not ONE or not axis.high.free <= ({members.index} if members else set()):
            cause = f"`{axis.index}` must run from 1 to a size, so that every entry of `{statement.name}` is defined"
            raise statement.error(cause, help="define the other entries too, with `where`")
    term = body.at(tuple(axis.index.linear for axis in rest))
    return _Draft(Clause(statement.name, "defined", members, axes + rest, term, None, statement), reader)


def _check_value(statement: written.Declaration, shape: list[Linear], members: Range | None) -> None:
    if statement.value is None:
        return
    if members and members.low is not members.high:
        raise statement.error(
            "a value belongs to one member", help=f"declare `{statement.name}{{1}}` and so on, each with its own"
        )
    level = [statement.value]
    for size in shape:
        rows = [row for row in level if isinstance(row, tuple)]
        if size.terms:
            raise statement.error(
                f"`{statement.name}` has a value, so its size {size} must be fixed", help="`size n = 3`"
            )
        if len(rows) < len(level) or any(len(row) != size.constant for row in rows):
            break
        level = [entry for row in rows for entry in row]
    else:
        if not any(isinstance(entry, tuple) for entry in level):
            return
    raise statement.error(f"the value of `{statement.name}` does not have its shape, {shape_text(shape)}")


def _define(network: Network, quantities: dict[str, list[Quantity]]) -> Order:
    mentions = {
        name: sorted(
            {n for s in group if isinstance(s, written.Definition) for n in _names_in(s.body, network)}
            & quantities.keys()
        )
        for name, group in quantities.items()
    }
    given = facts_from(Facts(), network.hypotheses)
    drafts: dict[str, list[_Draft]] = {}
    for stage in components(mentions):
        group = [statement for name in stage for statement in quantities[name]]
        drafts |= _infer(network, group, given, recurrent=len(stage) > 1 or stage[0] in mentions[stage[0]])
    edges = {
        Part(name, number): [edge for read in draft.reader.reads for edge in _edges(network, draft, read)]
        for name in quantities
        for number, draft in enumerate(drafts[name])
    }
    order = Order(edges)
    if cycle := order.cycle():
        raise _circular([quantities[part.name][part.number] for part in cycle])
    for name in quantities:
        _check_disjoint(network.clauses[name], given)
        for draft in drafts[name]:
            _require_fit(draft.reader, draft.reader.settle_free())
    return order


def _infer(network: Network, group: list[Quantity], given: Facts, recurrent: bool) -> dict[str, list[_Draft]]:
    """In a recurrence, shapes are guessed from the clauses read so far, and all is read again until they settle."""
    drafts: dict[Quantity, _Draft] = {}
    for _ in range(2 * len(group) + 2):
        before = [(s, d.clause.shape(ONE), d.clause.shape(Unknown("index", ("", 0)).linear)) for s, d in drafts.items()]
        for statement in group:
            try:
                with within_limits(statement):
                    drafts[statement] = _draft(network, statement, given)
            except Pending:
                continue
            network.clauses[statement.name] = [
                drafts[s].clause for s in group if s.name == statement.name and s in drafts
            ]
        after = [(s, d.clause.shape(ONE), d.clause.shape(Unknown("index", ("", 0)).linear)) for s, d in drafts.items()]
        if after == before or not recurrent:
            break
    else:
        raise group[0].error(f"the shape of `{group[0].name}` changes each time round its recurrence")
    if len(drafts) < len(group):
        raise _circular([statement for statement in group if statement not in drafts])
    return {name: [drafts[s] for s in group if s.name == name] for name in {s.name for s in group}}


def _circular(statements: Sequence[Quantity]) -> InputError:
    first, *others = dict.fromkeys(statement.name for statement in statements)
    through = f", through {', '.join(f'`{name}`' for name in others)}" if others else ""
    help = "a recurrence needs a family with a first member, in which each member is built from earlier ones"
    return statements[0].error(f"`{first}` is defined from itself{through}", help=help)


def _edges(network: Network, reader: _Draft, read: Read) -> Iterator[Edge]:
    members = reader.clause.members
    for number, source in enumerate(network.clauses[read.name]):
        if read.member is None:
            yield Edge(Part(read.name, number))
            continue
        facts = reader.reader.facts(read.scope).assume(source.covers(read.member))
        if not facts.contradictory:
            bounds = _bounds(read.member - members.index.linear, facts) if members else (-inf, inf)
            yield Edge(Part(read.name, number), *bounds)


def _bounds(offset: Linear, facts: Facts) -> tuple[float, float]:
    if not offset.terms:
        return offset.constant, offset.constant
    least = next((c for c in (1, 0, -1) if facts.entails(offset - c)), -inf)
    most = next((c for c in (-1, 0, 1) if facts.entails(-offset + c)), inf)
    return least, most


def _check_disjoint(clauses: Sequence[Clause], given: Facts) -> None:
    for first, second in combinations(clauses, 2):
        member = Unknown("index", ("member", 0)).linear
        if not given.excludes(first.covers(member) + second.covers(member)):
            cause = f"a member of `{first.name}` may be given a meaning twice{_line(first.statement)}"
            raise second.statement.error(cause, help="narrow a range, or `assume` that the sizes keep them apart")
