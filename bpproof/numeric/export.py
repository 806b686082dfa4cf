"""A model as a Python module with a forward and a backward pass, which needs nothing but NumPy."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import count

import sympy as sp

from bpproof.model import nodes
from bpproof.model.integers import Linear
from bpproof.model.model import Model
from bpproof.model.network import Network
from bpproof.model.spelling import integer_expression
from bpproof.model.statements import Assumption, Claim, Declaration, Definition, Function, Labels, Size, Statement
from bpproof.model.tensors import shape_text
from bpproof.model.text import text
from bpproof.numeric.code import TEMPORARY
from bpproof.numeric.generated import QUIET
from bpproof.numeric.program import Program, generate, module
from bpproof.numeric.prologue import Prologue, mentions
from bpproof.numeric.sizes import given_clauses, labels_in, params_of
from bpproof.numeric.wanted import derived, named
from bpproof.steps.derivation import Derivation
from bpproof.steps.notation import Names, expressions_in, head

_EXACT = {
    "sigmoid": "def sigmoid(t):\n    return numpy.exp(-numpy.logaddexp(0.0, -t))\n",
    "softplus": "def softplus(t):\n    return numpy.logaddexp(0.0, t)\n",
    "sigmoid_slope": "def sigmoid_slope(t):\n    return sigmoid(t) * sigmoid(-t)\n",
}
"""Slower than lambdify's, which cut off their argument, but the very functions over the reals, as a proof needs."""


def exported(derivation: Derivation) -> str:
    """`forward(*inputs)`, and `backward(grad_output, *inputs)` with a gradient or None for each input."""
    output = _output(derivation.model, derivation.of)
    model, inputs = _upstream(derivation.model, output)
    variables = _variables(derivation, model.network, inputs)
    shape = model.checked(Claim(name="", sides=(output, output))).sides[0].shape
    names = Names(model)
    above = model.input(names.new("grad_output"), *[integer_expression(size, {}) for size in shape])
    value = output if isinstance(output, sp.Symbol) else model.define(names.new("output"), output)
    weighted = nodes.unevaluated(sp.Mul, [above, output])
    total = model.define(names.new("objective"), nodes.SumOver(weighted) if shape else weighted)
    expressions = [value, *(nodes.D(total, nodes.Named(name)) for name in variables)]
    network, results = named(model, expressions)
    passes = _Passes(network, derived(model, expressions, network, results), inputs, above.name)
    gradients = [dict(zip(variables, results[1:], strict=True)).get(name) for name in inputs]
    code = module(passes.texts(results[0], gradients), _EXACT)
    return _docstring(derivation.model.title, passes.legend(output)) + code


def _output(model: Model, of: sp.Expr) -> sp.Expr:
    """The tensor that an arbitrary loss reads, or that `derive` has put a gradient on. Else the scalar itself."""
    network = model.network
    body = next((s.body for s in model.statements if isinstance(s, Definition) and nodes.Named(s.name) == of), None)
    if isinstance(body, nodes.Call) and (function := network.functions.get(text(body.args[0]))) and function.functional:
        computed = [x for x in body.args[2:] if not (isinstance(x, sp.Symbol) and given_clauses(network, x.name))]
        return computed[0] if len(computed) == 1 else of
    if isinstance(body, nodes.SumOver) and len(body.args) == 1 and body.args[0].is_Mul:
        above, tensor, *others = body.args[0].args
        last = [s for s in model.statements if isinstance(s, Declaration)][-1]
        is_added = (
            last.span is None
            and last.role == "input"
            and (last.name == f"d{head(tensor)}" or re.fullmatch(r"G(_[0-9]+)?", last.name))
        )
        if is_added and above == nodes.Named(last.name) and not others:
            return tensor
    return of


def _upstream(model: Model, output: sp.Expr) -> tuple[Model, list[str]]:
    """The part of the model that computes the output, and its inputs in the order of their declarations."""
    network, term = model.network, model.checked(Claim(name="", sides=(output, output))).link(0, 1).left
    used = {*network.cone([term]), *labels_in(network.formulas([term]))}
    dropped = network.clauses.keys() - used

    def is_kept(s: Statement) -> bool:
        if isinstance(s, (Function, Assumption)):
            return dropped.isdisjoint(x.name for part in expressions_in(s) for x in part.atoms(nodes.Named))
        return isinstance(s, (Size, Labels)) or (isinstance(s, (Declaration, Definition)) and s.name in used)

    inputs = [s.name for s in model.statements if isinstance(s, (Declaration, Labels)) and s.name in used]
    return Model(statements=filter(is_kept, model.statements)), list(dict.fromkeys(inputs))


def _variables(derivation: Derivation, network: Network, inputs: Sequence[str]) -> list[str]:
    """A layer hands a gradient down as well, so all real inputs get one, unless the derivation chose among them."""
    real = [name for name in inputs if name in network.clauses]
    chosen = [name for name in real if any(head(each.variable).name == name for each in derivation.gradients)]
    return real if set(chosen) in (set(), set(params_of(network))) else chosen


class _Passes:
    def __init__(self, network: Network, by_chain_rule: set[str], inputs: Sequence[str], above: str) -> None:
        self._network, self._derived, self._inputs, self._above = network, by_chain_rule, inputs, above
        self._names = self._program([]).variables.spelled
        self._keywords: dict[str, None] = {}

    def _program(self, results: Sequence[str | None], absorbing: bool = False) -> Program:
        wanted = list(dict.fromkeys(filter(None, results)))
        return generate(self._network, wanted, self._derived, absorbing=absorbing, plain=True)

    def _body(self, program: Program, results: Sequence[tuple[str | None, str | None]], alone: bool = False) -> str:
        """Each result comes with the input that it is the gradient of, if it is one."""
        prologue, returned = Prologue(program.variables, self._inputs), []
        for result, variable in results:
            code, runs = str(result and self._names[result]), prologue.runs(variable) if result and variable else []
            each = prologue.counter
            returned.append(f"[{code}[{each}] for {each} in {prologue.members(runs)}]" if runs else code)
        ending = ", ".join(returned) if alone or returned[1:] else f"({returned[0]},)"
        body = textwrap.dedent("".join(program.text("f").splitlines(keepends=True)[1:-1])) + f"return {ending}\n"
        body = self._renumbered(body)
        lines, sizes = prologue.before(body)
        functions = [self._names[name].name for name in program.slopes]
        self._keywords |= dict.fromkeys([*sizes, *(name for name in functions if mentions(body, name))])
        return "".join(f"{line}\n" for line in lines) + body

    def _renumbered(self, body: str) -> str:
        """Most temporaries have been written where they are used, which leaves gaps in their numbers."""
        own, pattern = {name.name for name in self._names.values()}, rf"\b{TEMPORARY}(?:_[0-9]+)?\b"
        fresh = (name for number in count(1) if (name := f"{TEMPORARY}_{number}") not in own)
        new = {name: next(fresh) for name in dict.fromkeys(re.findall(pattern, body)) if name not in own}
        return re.sub(pattern, lambda found: new.get(found[0], found[0]), body)

    def texts(self, output: str, gradients: Sequence[str | None]) -> list[str]:
        forward, backward = self._program([output]), self._program(gradients)
        pairs = list(zip(gradients, self._inputs, strict=True))
        about = "The gradient of sum(grad_output * forward(...)) in each input, or None where there is none."
        parts = [
            (QUIET * forward.speculative, "forward", "", self._body(forward, [(output, None)], alone=True)),
            ("@mended_by(careful, True)\n" * backward.speculative, "backward", about, self._body(backward, pairs)),
        ]
        if backward.speculative:
            about = "The output and then the same gradients as `backward`, with zero times anything taken as zero."
            careful = self._program([output, *gradients], absorbing=True)
            parts.insert(0, ("", "careful", about, self._body(careful, [(output, None), *pairs])))
        return [
            f"{decorator}def {name}({self._signature(name != 'forward')}):\n"
            + textwrap.indent(f'"""{about}"""\n' * bool(about) + body, "    ")
            for decorator, name, about, body in parts
        ]

    def _signature(self, is_backward: bool) -> str:
        names = [self._names[name].name for name in (*[self._above] * is_backward, *self._inputs)]
        return ", ".join([*names, *["*"] * bool(self._keywords), *self._keywords])

    def legend(self, output: sp.Expr) -> Iterator[str]:
        """To be read after `texts`, which finds the keywords."""
        network = self._network
        yield f"`forward` computes {text(output)}, and `backward` its gradients, as derived and proved by bpproof."
        yield "Both take NumPy arrays, and do not check their shapes."
        yield ""
        for name in self._inputs:
            if labels := network.labels.get(name):
                what = f"{_shape(labels.shape)} of whole numbers in {labels.low}..{labels.high}"
            else:
                what = ", then ".join(
                    (f"a list of the members {c.members.low}..{c.members.high}, each " if c.members else "")
                    + _shape(c.shape(None))
                    for c in given_clauses(network, name)
                )
            yield f"    {self._names[name]}: {what}"
        for name in (name for name, spelled in self._names.items() if spelled.name in self._keywords):
            if name in network.sizes:
                what = "a list of sizes" if network.sizes[name].members else "a size"
            else:
                function = network.functions[name]
                what = (
                    "(f, gradient), with gradient(k, *arguments) in argument k from 0"
                    if function.functional
                    else "(f, f', ...)"
                )
                what += "; a dict of these by member" * (function.member is not None)
            yield f"    {self._names[name]}: {what}"


def _shape(shape: Sequence[Linear]) -> str:
    return f"an array {shape_text(tuple(shape))}" if shape else "a number"


def _docstring(title: str, lines: Iterator[str]) -> str:
    """Whatever characters the title holds, it stays text."""
    escaped = (
        "".join('\\"' if c == '"' else repr(c)[1:-1] for c in line)
        for line in (title or "A forward and a backward pass", "", *lines)
    )
    return '"""' + "\n".join(escaped) + '\n"""\n\n'
