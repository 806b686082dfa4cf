"""The traces of a subject: its outputs, their exact gradients, and the gradients that its backward pass claims."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bpproof.testing.balls import Balls
from bpproof.testing.domains import Domain
from bpproof.testing.result import grad_output_name
from bpproof.testing.subject import Subject
from bpproof.tracing import operations as op
from bpproof.tracing.gradient import gradients
from bpproof.tracing.graph import KINKS, Look, Node, Untraceable, cone
from bpproof.tracing.interception import is_a_refusal

MOST_PATHS = 32
Decision = tuple[Node, bool]


@dataclass(frozen=True, eq=False)
class Sample:
    inputs: dict[str, np.ndarray]
    seeds: tuple[np.ndarray, ...]
    """The grad_outputs."""
    moderate: bool = True
    """Whether sound code can be expected to keep most of its digits here."""

    def point(self, domain: Mapping[str, Domain]) -> dict[str, Any]:
        inputs = {name: domain[name].ball(x) if name in domain else x for name, x in self.inputs.items()}
        return inputs | {grad_output_name(k): seed for k, seed in enumerate(self.seeds)}


@dataclass(frozen=True, eq=False)
class Trace:
    nodes: list[Node]
    looked: list[Node] = field(default_factory=list)
    """What the code branched on. If there is any, the trace holds only near its point."""
    refused: set[Decision] = field(default_factory=set)
    """The ways out of an `if` on which the code rejects its inputs."""


class _TooManyPaths(BaseException):
    """Not an Exception, so that the traced code does not catch it."""


def _is_condition(node: Node) -> bool:
    if node.op == "add" and len(node.args) == 2 and node.args[0] is op.ONE:  # `not`
        return node.args[1].args[:1] == (op.MINUS_ONE,) and all(map(_is_condition, node.args[1].args[1:]))
    return node.size == 1 and (
        node.op in ("greater", "equal") or (node.op == "mul" and all(map(_is_condition, node.args)))
    )


def _both_ways(run: Callable[[Look], list[Node]], refusable: Container[Decision] | None) -> Trace:
    """Run the code once for each way through its `if`s, and join the results with `where`.

    A way that ends in a failed check of the inputs is left out, if it is `refusable` (all are, if that is None).
    """
    runs, refused = iter(range(MOST_PATHS)), set[Decision]()

    def under(decided: dict[Node, bool]) -> list[Node] | None:
        taken = dict(decided)

        def look(node: Node) -> np.ndarray:
            if not node.varies:
                return Balls({}, decided=True)(node).mid
            if not _is_condition(node) or len(taken) > MOST_PATHS:
                raise _TooManyPaths
            return np.full(node.shape, taken.setdefault(node, True))

        if next(runs, None) is None:
            raise _TooManyPaths
        try:
            result: list[Node] | None = run(look)
        except Untraceable as error:
            last = next(reversed(taken.items()), None)
            if not last or not is_a_refusal(error.__cause__) or not (refusable is None or last in refusable):
                raise
            refused.add(last)
            result = None
        while len(taken) > len(decided):
            condition = taken.popitem()[0]
            result = _joined(condition, result, under(taken | {condition: False}))
        return result

    if (nodes := under({})) is None:
        raise _TooManyPaths
    return Trace(nodes, refused=refused)


def _joined(condition: Node, then: list[Node] | None, otherwise: list[Node] | None) -> list[Node] | None:
    if then is None or otherwise is None:
        return then or otherwise
    if [node.shape for node in then] != [node.shape for node in otherwise]:
        raise _TooManyPaths
    return [a if a is b else op.where(op.reshape(condition, ()), a, b) for a, b in zip(then, otherwise, strict=True)]


def traced(
    run: Callable[[Look], list[Node]], point: Mapping[str, Any], explore: bool = True,
    refusable: Container[Decision] | None = None,
) -> Trace:  # fmt: skip
    balls, looked = Balls(point, decided=True), list[Node]()

    def look(node: Node) -> np.ndarray:
        looked.extend([node] if node.varies else [])
        return balls(node).mid

    trace = Trace(run(look), looked)
    if looked and explore and all(map(_is_condition, looked)):
        with suppress(_TooManyPaths, Untraceable):
            joined = _both_ways(run, refusable)
            if not any(balls(a).apart(balls(b)).any() for a, b in zip(joined.nodes, trace.nodes, strict=True)):
                return joined
    return trace


@dataclass(eq=False)
class Program:
    """`wanted` inputs have gradients. `held` ones are constants. `claimed` is None if it could not be traced."""

    subject: Subject
    wanted: Sequence[str]
    held: Sequence[str]
    domain: Mapping[str, Domain]
    forward: Trace = field(init=False)
    claimed: Trace | None = None
    obstacle: str = ""
    """Why there is no trace of the backward pass."""

    @cached_property
    def variables(self) -> dict[str, Node]:
        inputs = self.subject.inputs.items()
        return {name: op.constant(x) if name in self.held else op.variable(name, x.shape) for name, x in inputs}

    @property
    def seeds(self) -> list[Node]:
        return [op.variable(grad_output_name(k), node.shape) for k, node in enumerate(self.forward.nodes)]

    def seen(self, name: str, gradient: Node) -> Node:
        return self.domain[name].tangential(gradient) if name in self.domain else gradient

    def trace(self, sample: Sample, explore: bool = True) -> Program:
        """Raises Untraceable if the forward pass is."""
        point = sample.point({})
        self.forward = traced(lambda look: self.subject.traced_forward(self.variables, look), point, explore)
        if [node.shape for node in self.forward.nodes] != [seed.shape for seed in sample.seeds]:
            raise Untraceable("its trace and its real outputs differ in shape")
        exact = gradients(self.forward.nodes, self.seeds, [self.variables[name] for name in self.wanted])
        self.exact = [self.seen(name, gradient) for name, gradient in zip(self.wanted, exact, strict=True)]
        try:
            self.claimed = None if self.obstacle else traced(self._backward, point, explore, self.forward.refused)
        except Untraceable as error:
            self.obstacle = f"the backward pass could not be traced: {error}"
        return self

    def _backward(self, look: Look) -> list[Node]:
        found = self.subject.traced_backward(self.variables, self.seeds, look)
        nodes = [found.get(name) for name in self.wanted]
        if any(
            node is None or node.shape != self.variables[name].shape
            for name, node in zip(self.wanted, nodes, strict=True)
        ):
            raise Untraceable("its trace and its real gradients differ in shape")
        return [self.seen(name, node) for name, node in zip(self.wanted, nodes, strict=True) if node]

    @property
    def is_local(self) -> bool:
        return bool(self.forward.looked or (self.claimed and self.claimed.looked))

    def near(self, sample: Sample) -> Program:
        """A program that holds at this sample."""
        if not self.is_local:
            return self
        return Program(self.subject, self.wanted, self.held, self.domain, obstacle=self.obstacle).trace(sample, False)

    @property
    def nodes(self) -> list[Node]:
        traces = [self.forward, *([self.claimed] if self.claimed else [])]
        return cone([*self.exact, *(node for trace in traces for node in (*trace.nodes, *trace.looked))])

    @property
    def has_kinks(self) -> bool:
        """Other than the maximum that a softmax subtracts."""
        return self.is_local or any(node.op in KINKS - {"max", "share"} for node in self.nodes)
