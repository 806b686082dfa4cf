"""Saying what is wrong: the entry, the pattern, and the right formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from string import ascii_lowercase

import numpy as np

from bpproof.testing.examine import Finding
from bpproof.testing.program import Program
from bpproof.testing.result import Failure
from bpproof.tracing import operations as op
from bpproof.tracing.graph import Node, cone

LONGEST_FORMULA = 90
_REGIONS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "{} ==": np.equal,
    "{} <": np.less,
    "{} >": np.greater,
    "|{}| >": lambda x, t: abs(x) > t,
    "{} <=": np.less_equal,
    "{} >=": np.greater_equal,
    "|{}| >=": lambda x, t: abs(x) >= t,
}


def explained(program: Program, finding: Finding, generic: Finding, thresholds: Sequence[float]) -> tuple[str, Failure]:
    """`generic` is the same fault at a point that was not made simple, where a pattern is no accident."""
    error = np.where(finding.wrong, np.nan_to_num(abs(finding.got - finding.exact.mid), nan=np.inf), -1)
    index = tuple(map(int, np.unravel_index(np.argmax(error), error.shape)))
    got, exact, spread = (float(np.broadcast_to(x, error.shape)[index]) + 0 for x in (finding.got, *finding.exact))
    digits = next((n for n in range(6, 17) if f"{got:.{n - 2}g}" != f"{exact:.{n - 2}g}"), 17)
    entry = finding.name + (str(list(index)) if index else "")
    right = (
        f"the exact value is {exact:.{digits}g}" if np.isfinite(exact) else "the forward pass has no derivative there"
    )
    if spread > 1e-3 * abs(exact) + 1e-9:
        right = f"at this kink it must lie between {exact - spread:.4g} and {exact + spread:.4g}"
    reason = f"the gradient of {entry} is {got:.{digits}g}, but {right}"
    if finding.kind == "kink":
        reason = (
            f"at a tie, the entries of the gradient of {entry} add up to {got:.6g}, but {right}; that is no subgradient"
        )
    reason += {
        "undefined": "; the backward pass is not defined there",
        "smooth": "; the forward pass as a whole is smooth there",
        "floats": "; the formula is not at fault, so look for overflow or cancellation",
    }.get(finding.kind, "")
    formula = "" if finding.kind in ("floats", "kink") else _formula(program, finding.name)
    pattern = _pattern(generic, thresholds) if generic.kind == "value" else ""
    return reason, Failure(
        finding.name, index, got, exact, finding.sample.inputs, finding.sample.seeds, pattern, formula
    )


def _pattern(finding: Finding, thresholds: Sequence[float]) -> str:
    got, exact, wrong = finding.got, finding.exact.mid, finding.wrong
    sharp = finding.exact.known & (finding.exact.rad <= 1e-6 * abs(exact))
    if got.size < 2 or not sharp.any():
        return ""
    if not got.any():
        return "it is all zeros"
    ratio = np.median((got / exact)[sharp & wrong]) if (sharp & wrong).any() else np.nan
    if (
        np.count_nonzero(sharp & wrong) > 1
        and np.allclose(got[sharp], ratio * exact[sharp], 1e-5, 0)
        and abs(ratio - 1) > 1e-4
    ):
        size = "large" if abs(ratio) > 1 else "small"
        scaled = f"exactly {max(abs(ratio), 1 / abs(ratio)):.5g} times too {size}"
        return (
            scaled if ratio > 0 else "the sign is flipped" + ("" if abs(ratio + 1) < 1e-4 else f", and it is {scaled}")
        )
    if got.ndim > 1 and got.shape[-1] == got.shape[-2] and np.allclose(np.swapaxes(got, -1, -2), exact, 1e-5, 0):
        return "it is transposed"
    if (miss := np.max(abs(got / exact - 1)[wrong])) < 1e-4:
        return f"it is off by only {miss:.0e} of its size, as when a constant is rounded or an epsilon is left out"
    x, name = finding.sample.inputs[finding.name].astype(float), finding.name
    if (wrong | ~sharp).all():
        return ""
    marks, told = sorted({sign * t for t in thresholds for sign in (1, -1)} | {0.0}, key=abs), sharp | wrong
    for text, test in _REGIONS.items() if (wrong & sharp).any() else ():
        for t in marks:
            if np.array_equal(test(x, t)[told], wrong[told]):
                return f"only where {text.format(name)} {t + 0:g}"
    return f"{np.count_nonzero(wrong)} of {wrong.size} entries are wrong"


def _formula(program: Program, name: str) -> str:
    """In NumPy's notation, if it is short."""
    node = program.exact[list(program.wanted).index(name)]
    if program.forward.looked or name in program.domain:
        return ""
    outputs = program.forward.nodes
    texts: dict[Node, tuple[str, int]] = {outputs[0]: ("output", 3)} if len(outputs) == 1 and outputs[0].args else {}
    for part in cone([node], texts):
        if part not in texts:
            texts[part] = _text(part, [texts[arg] for arg in part.args])
            if not 0 < len(texts[part][0]) <= LONGEST_FORMULA:
                return ""
    return texts[node][0]


def _text(node: Node, args: list[tuple[str, int]]) -> tuple[str, int]:
    """The text, and how tightly it binds: 0 as a sum does, 1 a product, 2 a power, 3 a name. Empty if there is none."""

    def within(level: int) -> list[str]:
        return [text if own >= level else f"({text})" for text, own in args]

    detail = node.detail
    if node.op in ("input", "pi"):
        return detail or "pi", 3
    if node.number is not None or isinstance(detail, Fraction) and not args:
        value = float(detail)
        return f"{value:.15g}", 3 if value >= 0 else 1
    if node.op == "add":
        return " + ".join(within(0)).replace("+ -", "- "), 0
    if node.op == "mul":
        factors = sorted(within(1), key=lambda text: (text != "-1", text.startswith("1 / ")))
        return " * ".join(factors).replace("* 1 / ", "/ ").replace("-1 * ", "-").removeprefix("--"), 1
    if node.op == "power":
        special = {-1: (f"1 / {within(2)[0]}", 1), Fraction(1, 2): (f"sqrt({args[0][0]})", 3)}
        return special.get(detail) or (f"{within(3)[0]}**{float(detail):.15g}", 2)
    if node.op == "greater":
        return f"({' > '.join(within(0))})", 3
    if node.op in ("apply", "maximum", "where", "equal"):
        return f"{detail or node.op}({', '.join(within(0))})", 3
    if node.op == "einsum":
        return _product(node, within(3))
    if node.op == "gather" and len(args) == 1:
        source = op.positions(node.args[0].shape)
        if np.array_equal(detail, source.T):
            return f"{within(3)[0]}.T", 3
        if np.array_equal(detail.ravel(), source.ravel()):
            return f"{within(3)[0]}.reshape{node.shape}", 3
    return "", 3


def _product(node: Node, args: list[str]) -> tuple[str, int]:
    axes, result = node.detail
    if len(args) == 1 and [k for k in axes[0] if k in result] == list(result):
        summed = tuple(k for k, name in enumerate(axes[0]) if name not in result)
        return f"{args[0]}.sum({'' if not result else f'axis={summed[0] if len(summed) == 1 else summed}'})", 3
    if (
        len(args) == 2 == len(result)
        and all(len({*each} - {*result}) == 1 < len(each) < 3 for each in axes)
        and len({*axes[0], *axes[1]}) == 3
    ):
        first = int(result[0] not in axes[0])
        left = args[first] + ".T" * (axes[first][0] != result[0])
        return f"({left} @ {args[1 - first]}{'.T' * (axes[1 - first][1] != result[1])})", 3
    *given, kept = ("".join(ascii_lowercase[(8 + k) % 26] for k in each) for each in (*axes, result))
    return f'einsum("{",".join(given)}->{kept}", {", ".join(args)})', 3
