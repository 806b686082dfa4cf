"""Time and peak memory of whole processes, at a usual size and at ten times that."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from models import claims, layers
from timing import duration, process, rounded

HEADS = ["Work", "Sizes", "Small", "Large", "Growth", "Peak memory, large"]
LAMBDIFY = """
import sys, bpproof, numpy as np
depth, width = map(int, sys.argv[2:])
point = {f"W{l}": np.eye(width) for l in range(1, depth + 1)} | {f"b{l}": np.zeros(width) for l in range(1, depth + 1)}
cost, gradients = bpproof.lambdify(bpproof.load(sys.argv[1]))(a0=np.ones(width), y=np.zeros(width), **point)
assert gradients["W1"].all()
"""
WIDE = """
import sys, bpproof
assert bpproof.verify(bpproof.mlp([int(sys.argv[1]) // 100, 100, 10], "sigmoid", "cross-entropy")).ok
"""
python = partial(process, sys.executable)
command = partial(python, "-m", "bpproof")


def saved(folder, source, name="model"):
    path = folder / f"{name}.bp"
    path.write_text(source)
    return path


def hidden_error(l, slope="1 - a{}^2"):
    return f"\nclaim dz{l}: d(C, z{l}) = (W{l + 1}.T @ d(C, z{l + 1})) * ({slope.format(l)})"


def many_claims(folder, count):
    return command("verify", saved(folder, claims(count)))


def many_files(folder, count):
    for number in range(count):
        saved(folder, claims(10, first=10 * number + 1), str(number))
    return command("verify", folder)


def every_layer(folder, depth):
    return command("verify", saved(folder, layers(depth) + "".join(map(hidden_error, range(1, depth)))))


def slip(folder, depth):
    return command("verify", saved(folder, layers(depth) + hidden_error(1, "1 - a{}")), status=1)


def derive(ending, folder, depth):
    return command("derive", saved(folder, layers(depth)), *(["-o", folder / f"out{ending}"] if ending else []))


def lambdify(folder, depth):
    return python("-c", LAMBDIFY, saved(folder, layers(depth)), str(depth), "4")


def lambdify_wide(folder, count):
    return python("-c", LAMBDIFY, saved(folder, layers(1)), "1", str(round(count**0.5)))


WORK = [
    ("`verify`", "claims", 100, many_claims),
    ("`verify` on a folder, 10 claims a file", "files", 10, many_files),
    ("`verify`, a claim for each layer", "layers", 20, every_layer),
    ("`verify`, refuting a slip and finding its mend", "layers", 20, slip),
    ("`derive`", "layers", 20, partial(derive, "")),
    *((f"`derive` to `{e}`", "layers", 20, partial(derive, e)) for e in (".tex", ".md", ".html", ".bp", ".py")),
    ("`lambdify` and one call", "layers", 20, lambdify),
    ("`lambdify` and one call", "parameters", 100_000, lambdify_wide),
    ("`bpproof.verify` on BP1-BP4", "parameters", 100_000, lambda _, count: python("-c", WIDE, str(count))),
]


def measured(job, size):
    with TemporaryDirectory() as folder:
        return job(Path(folder), size)


def lines():
    for work, unit, size, job in WORK:
        measured(job, 2 if unit != "parameters" else size)  # to compile the bytecode
        (small, _), (large, memory) = measured(job, size), measured(job, 10 * size)
        sizes = f"{size:,} and {10 * size:,} {unit}"
        yield [work, sizes, duration(small), duration(large), rounded(large / small), f"{memory >> 20} MiB"]
