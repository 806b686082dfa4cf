"""BP1-BP4 for every parameter of a tanh network of fixed widths, against algebra on scalars.

bpproof proves the equations. A peer only has to differentiate the cost in each parameter, and compares nothing.
"""

from functools import partial
from itertools import pairwise

import numpy as np
import symengine
import sympy
from timing import Row, cold, least

import bpproof

PEERS = {"SymPy": sympy, "SymEngine": symengine}


def we_prove(widths):
    assert bpproof.verify(bpproof.mlp(widths, "tanh", "quadratic"), timeout=None).ok


def they_differentiate(name, widths):
    peer = PEERS[name]
    a, params = peer.symarray("x", widths[0]), []
    for l, (n, m) in enumerate(pairwise(widths)):
        W, b = peer.symarray(f"W{l}", (m, n)), peer.symarray(f"b{l}", m)
        a = np.array([peer.tanh(z) for z in W @ a + b])
        params += [*W.flat, *b]
    C = sum((a - peer.symarray("y", widths[-1])) ** 2) / 2
    assert all(C.diff(p) != 0 for p in params)


def rows():
    for widths, peer in ([4, 8, 8, 3], "SymPy"), ([16, 32, 32, 8], "SymEngine"):
        jobs = {"bpproof": we_prove, peer: partial(they_differentiate, peer)}
        timers = {name: partial(cold, partial(job, widths), partial(job, [1, 1])) for name, job in jobs.items()}
        yield Row(f"BP1-BP4 for every parameter of {'-'.join(map(str, widths))}", least(timers), {peer: 100})
