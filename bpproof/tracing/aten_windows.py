"""ATen's convolution and max pooling, in any number of dimensions, as products and maxima over gathered windows."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bpproof.tracing import operations as op
from bpproof.tracing.array import Traced
from bpproof.tracing.graph import Node, Shape
from bpproof.tracing.indexing import Choice

Sizes = Sequence[int]
# n: example, g: group, c: channel in, o: channel out, p: place of the window, k: place in it
PATCHES, WEIGHT, OUTPUT = "ngcpk", "gock", "ngop"


def windows(shape: Shape, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> np.ndarray:
    """The entry that each place in each window reads, on axes (..., *places, *kernel). Padding is one past the last."""
    n = len(kernel)
    steps, margins, gaps = (np.broadcast_to(each, n) for each in (stride, padding, dilation))
    widths = [(0, 0)] * (len(shape) - n) + [(margin, margin) for margin in margins]
    padded = np.pad(op.positions(shape), widths, constant_values=prod(shape))
    every: Any = sliding_window_view(padded, tuple(gaps * (np.array(kernel) - 1) + 1), tuple(range(-n, 0)))
    return every[(..., *(slice(None, None, step) for step in (*steps, *gaps)))]


class Convolution:
    """A form that is linear in each of the input, the weight and the output. Each method leaves one of them open."""

    def __init__(self, x: Shape, weight: Shape, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int) -> None:
        at = windows(x, weight[2:], stride, padding, dilation)
        self.x, self.weight, self.y = x, weight, (x[0], weight[0], *at.shape[2 : len(x)])
        self.at = at.reshape(x[0], groups, weight[1], -1, prod(weight[2:]))
        self.groups = groups

    def _patches(self, x: Node) -> Node:
        return op.gather([x, op.ZERO], self.at)

    def _weight(self, weight: Node) -> Node:
        return op.reshape(weight, (self.groups, self.weight[0] // self.groups, self.weight[1], self.at.shape[-1]))

    def _output(self, y: Node) -> Node:
        return op.reshape(y, (self.y[0], self.groups, self.y[1] // self.groups, self.at.shape[-2]))

    def output(self, x: Node, weight: Node) -> Node:
        return op.reshape(op.einsum([self._patches(x), self._weight(weight)], [PATCHES, WEIGHT], OUTPUT), self.y)

    def for_weight(self, x: Node, y: Node) -> Node:
        return op.reshape(op.einsum([self._patches(x), self._output(y)], [PATCHES, OUTPUT], WEIGHT), self.weight)

    def for_input(self, y: Node, weight: Node) -> Node:
        patches = op.einsum([self._output(y), self._weight(weight)], [OUTPUT, WEIGHT], PATCHES)
        inside = self.at < prod(self.x)
        return op.scatter(op.rearranged(patches, lambda at: at[inside]), self.at[inside], self.x)


def convolution(
    x: Traced, weight: Traced, bias: Any, stride: Sizes, padding: Sizes, dilation: Sizes, *rest: Any
) -> Traced:
    transposed, extra, groups = rest
    if transposed:
        reach = np.multiply(dilation, np.subtract(weight.shape[2:], 1)) + 1
        sizes = np.multiply(stride, np.subtract(x.shape[2:], 1)) + reach - np.multiply(padding, 2) + extra
        shape = (x.shape[0], weight.shape[1] * groups, *sizes.tolist())
        y = Convolution(shape, weight.shape, stride, padding, dilation, groups).for_input(x.node, weight.node)
    else:
        y = Convolution(x.shape, weight.shape, stride, padding, dilation, groups).output(x.node, weight.node)
    return x.like(y) if bias is None else x.like(y) + bias.reshape(-1, *[1] * (x.ndim - 2))


def convolution_backward(g: Traced, x: Traced, weight: Traced, bias_sizes: Any, *rest: Any) -> tuple[Traced, ...]:
    stride, padding, dilation, transposed, _, groups, wanted = rest
    form = Convolution((g if transposed else x).shape, weight.shape, stride, padding, dilation, groups)
    gradients = [
        (form.output if transposed else form.for_input)(g.node, weight.node),
        form.for_weight(g.node, x.node) if transposed else form.for_weight(x.node, g.node),
        op.total(g.node, [0, *range(2, g.ndim)]),
    ]
    return tuple(map(g.like, gradients))


def max_pool(
    x: Traced, kernel: Sizes, stride: Sizes = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Any:
    if ceil_mode:
        return NotImplemented
    at = windows(x.shape, np.broadcast_to(kernel, 2).tolist(), stride or kernel, padding, dilation)
    at = at.reshape(*at.shape[:-2], -1)
    patches = op.gather([x.node, op.MINUS_INFINITY], at)
    options = list(np.moveaxis(at % prod(x.shape[-2:]), -1, 0))
    index = Choice(op.first_largest(op.windows(patches, -1)), op.positions(at.shape[:-1]), options, x.look)
    return x.like(op.largest(patches, -1)), index
