"""`exact_gradient`"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb

from bpproof.testing import trees
from bpproof.testing.exact import Exact, each
from bpproof.testing.program import traced
from bpproof.testing.signatures import NumpyCode
from bpproof.tracing import operations as op
from bpproof.tracing.gradient import gradients
from bpproof.tracing.graph import Untraceable

BITS = (128, 512, 2048, 8192)
"""The precisions that are tried, beyond the digits that are asked for."""
NEGLIGIBLE = Fraction(1, 2**2000)


def exact_gradient(f: Any, inputs: Any, digits: int | None = None, *, grad_output: Any = None, of: str = "C") -> Any:
    """The gradient of a NumPy function, correctly rounded to each input's dtype, or as Decimals of so many `digits`.

    The result is laid out as `inputs` is, with None for what is not real. If `f` gives more than a scalar, it is the
    gradient of `sum(f * grad_output)`. For a Model, `inputs` maps names to values, and the result maps each param to
    the gradient of the scalar named `of`. Raises ValueError where there is no gradient, or `f` cannot be traced.
    """
    if digits is not None and digits < 1:
        raise ValueError("`digits` must be at least 1")
    with np.errstate(all="ignore"):
        return _of_function(f, inputs, digits, grad_output) if callable(f) else _of_model(f, inputs, digits, of)


def _fraction(x: arb) -> Fraction:
    """Of a ball with no radius."""
    if x.is_zero() or abs(x) < arb(2) ** -100_000:
        return Fraction(0)
    mantissa, exponent = map(int, x.man_exp())
    return mantissa * Fraction(2) ** min(exponent, 100_000)


def _nearest(value: Fraction, dtype: np.dtype) -> Any:
    """Rounded once: going by way of a double could round a float32 twice."""
    info = np.finfo(dtype)
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    last = max(exponent, info.minexp) - info.nmant
    return np.ldexp(dtype.type(round(value / Fraction(2) ** last)), last)


def _rounded(ball: arb, dtype: np.dtype, digits: int | None, is_last: bool) -> Any:
    """None if the ball is too wide to tell."""
    if not ball.is_finite():
        return None
    mid, rad = _fraction(ball.mid()), _fraction(ball.rad())

    def rounding(x: Fraction) -> Any:
        return _nearest(x, dtype) if digits is None else Context(digits).divide(Decimal(x.numerator), x.denominator)

    if (low := rounding(mid - rad)) == rounding(mid + rad):
        return low + 0 if digits is None else low
    # No precision can separate a value from 0, or from a midpoint between two floats, if it is just that.
    return rounding(mid if abs(mid) > rad else Fraction(0)) if is_last and rad < NEGLIGIBLE else None


def _refined(name: str, enclose: Callable[[int], np.ndarray], dtype: np.dtype, digits: int | None) -> np.ndarray:
    result: Any = None
    for bits in BITS:
        balls = enclose(bits + 4 * (digits or 0))
        result = np.full(balls.shape, None) if result is None else result
        open_ = np.equal(result, None)  # type: ignore[call-overload]
        result[open_] = each(lambda ball, last=bits == BITS[-1]: _rounded(ball, dtype, digits, last), balls[open_])
        if None not in result.flat:
            return (result if digits else result.astype(dtype))[()]
    entry = list(map(int, np.argwhere(np.equal(result, None))[0]))  # type: ignore[call-overload]
    raise ValueError(
        f"there is no derivative in {name}{entry or ''} at this point: it is on a kink, or outside the domain"
    )


def _of_function(f: Any, inputs: Any, digits: int | None, grad_output: Any) -> Any:
    code = NumpyCode(f, None, inputs, forward_only=True)
    point = dict(code.inputs)
    variables = {name: op.variable(name, x.shape) for name, x in point.items()}
    try:
        outputs = traced(lambda look: code.traced_forward(variables, look), point, explore=True).nodes
    except Untraceable as error:
        raise ValueError(f"the function could not be traced: {error}") from error
    if grad_output is None and [node.size for node in outputs] != [1]:
        raise ValueError("the function gives more than one number, so pass `grad_output`")
    given = grad_output if len(outputs) > 1 else [1 if grad_output is None else grad_output]
    seeds = [op.constant(np.asarray(seed, float), node.shape) for seed, node in zip(given, outputs, strict=True)]
    evaluations: dict[int, Exact] = {}

    def enclosed(node: Any, bits: int) -> np.ndarray:
        exact = evaluations.setdefault(bits, Exact(point, bits))
        defined = all(ball.is_finite() for output in outputs for ball in exact(output).flat)
        return exact(node) if defined else np.full(node.shape, arb("nan"), object)

    found = {
        code.paths[name]: _refined(name, lambda bits, node=node: enclosed(node, bits), point[name].dtype, digits)  # type: ignore[misc]
        for name, node in zip(variables, gradients(outputs, seeds, list(variables.values())), strict=True)
    }

    def laid_out(tree: Any, k: int, path: trees.Path) -> Any:
        if (k, path) in found or not trees.children(tree):
            return found.get((k, path))
        parts = {key: laid_out(part, k, (*path, key)) for key, part in trees.children(tree).items()}
        return list(parts.values()) if isinstance(tree, (list, tuple)) else parts

    results = tuple(laid_out(tree, k, ()) for k, tree in enumerate(code.arguments))
    return results if isinstance(inputs, (tuple, list)) and len(inputs) == len(results) else results[0]


def _of_model(model: Any, inputs: Mapping[str, Any], digits: int | None, of: str) -> dict[str, Any]:
    from flint import ctx

    from bpproof.evaluate.numbers import NoValue
    from bpproof.evaluate.values import Values, point_from
    from bpproof.model.integers import integer
    from bpproof.model.terms import Derivative, Ref
    from bpproof.numeric.sizes import given_clauses, layout, params_of

    network = model.network
    if of not in network.clauses or network.clauses[of][0].axes or network.is_family(of):
        raise ValueError(f"the model has no scalar `{of}`; name one with `of=`")
    if unknown := inputs.keys() - {*network.clauses, *network.sizes, *network.labels}:
        raise ValueError(f"the model has no `{min(unknown)}`")
    families = {name for name in inputs if name in network.clauses and network.is_family(name)}
    shapes = {
        n: tuple(map(np.shape, x)) if n in families else x if n in network.sizes else np.shape(x)
        for n, x in inputs.items()
    }
    sizes = layout(network, shapes)
    given: dict[Any, Any] = {}
    for size, value in sizes.sizes.items():
        given[(size.name, sizes.number(size.indices[0])) if size.indices else size.name] = sizes.number(value)
    for name in inputs.keys() - network.sizes.keys():
        members = (
            zip([(name, m) for m in sizes.members[name]], inputs[name], strict=True)
            if name in families
            else [(name, inputs[name])]
        )
        given |= {
            key: each(lambda x, step=int(name in network.labels): Fraction(x) + step, np.asarray(value))
            for key, value in members
        }
    point, evaluations = point_from(network, given), dict[int, Values]()

    def gradient(name: str, member: int | None) -> np.ndarray:
        which = None if member is None else integer(member)
        clause = next(c for c in given_clauses(network, name) if all(sizes.number(row) >= 0 for row in c.covers(which)))
        shape = tuple(map(sizes.number, clause.shape(which)))

        def enclose(bits: int) -> np.ndarray:
            values, balls = evaluations.setdefault(bits, Values(network, point, bits)), np.empty(shape, object)
            for index in np.ndindex(shape):
                try:
                    value = values(
                        Derivative(Ref(of, None, ()), Ref(name, which, tuple(integer(k + 1) for k in index)), True)
                    )
                except NoValue as error:
                    raise ValueError(f"the derivative of {of} in {name} has no value: {error}") from error
                with ctx.workprec(bits):
                    balls[index] = arb(value)
            return balls

        return _refined(name, enclose, np.dtype(float), digits)

    return {
        name: [gradient(name, m) for m in sizes.members[name]] if name in families else gradient(name, None)
        for name in params_of(network)
    }
