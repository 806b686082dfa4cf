"""The ways in which people write a forward and a backward pass in NumPy, each made into a Subject."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from bpproof.testing import trees
from bpproof.testing.layers import Spy, prepared
from bpproof.testing.subject import Point, Subject
from bpproof.tracing import operations as op
from bpproof.tracing.array import Traced, node_of
from bpproof.tracing.graph import Look, Node, Untraceable
from bpproof.tracing.interception import intercepted

FORWARDS = ("forward", "forward_pass", "fprop", "loss", "fn", "__call__")
BACKWARDS = ("backward", "backward_pass", "bprop", "backprop", "grad", "gradient", "derivative", "prime")
_OUTPUTS = ("out", "output", "y", "result")
_TARGETS = ("y", "t", "target", "targets", "y_true", "labels", "label")
Fill = Callable[[str | None, np.ndarray], Any]
"""Gives what to put for a real array. The name is None for one that is not an input."""


def parameters(function: Any, required: bool = False) -> list[str]:
    """The names of the positional ones. `*args` counts as one, with its star."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ["*args"]
    kept = [p for p in found if p.kind < p.KEYWORD_ONLY and not (required and p.default is not p.empty)]
    return ["*" * (p.kind is p.VAR_POSITIONAL) + p.name for p in kept]


def _takes_no_seed(backward: Any) -> bool:
    """As a loss's `grad(retain=True)` does not. `backward(dout=None)` takes one."""
    if backward is None or parameters(backward, required=True):
        return False
    return not any(name.startswith(("d", "g", "up")) for name in parameters(backward)[:1])


def _method(layer: Any, names: Sequence[str]) -> str | None:
    return next((name for name in names if callable(getattr(layer, name, None))), None)


class NumpyCode(Subject):
    """Each run works on deep copies of the inputs and of the layer. `reference` is traced in place of `forward`."""

    def __init__(
        self, forward: Any, backward: Any, inputs: Any, reference: Any = None, forward_only: bool = False
    ) -> None:
        self.forward_only, self.first_output_only = forward_only, False
        self.layer, self.reference, self.passes = None, reference, (forward, backward)
        self.methods: tuple[Any, Any] = (None, None)
        if forward_only:
            pass
        elif backward is None and (backward_name := _method(forward, BACKWARDS)):
            self.layer, self.methods = forward, (_method(forward, FORWARDS), backward_name)
        elif inspect.ismethod(forward) and getattr(backward, "__self__", forward.__self__) is forward.__self__:
            self.layer, self.methods = (
                forward.__self__,
                (forward.__name__, inspect.ismethod(backward) and backward.__name__),
            )
        elif getattr(backward, "__self__", None) is forward:
            self.layer, self.methods = forward, ("__call__", backward.__name__)
        forward, backward = self._passes(self.layer)
        if not callable(forward) or not (backward is None or callable(backward)):
            raise TypeError("gradcheck needs `forward, backward, inputs`, a layer, or a function giving (loss, grads)")
        named = [name for name in parameters(forward) if name[0] != "*"]
        if isinstance(inputs, Mapping) and set(inputs) == set(named[: len(inputs)]):
            inputs = [inputs[name] for name in named[: len(inputs)]]
        is_one = not isinstance(inputs, (tuple, list)) or (
            isinstance(inputs, list) and parameters(forward) == named[:1] != [] and len(inputs) > 1
        )
        self.arguments = [inputs] if is_one else list(inputs)
        self.names = [named[k] if k < len(named) else f"input{k}" for k in range(len(self.arguments))]
        self._find_inputs()

    def _passes(self, layer: Any) -> list[Any]:
        return [getattr(layer, name) if name else given for name, given in zip(self.methods, self.passes, strict=True)]

    def _find_inputs(self) -> None:
        """Real arrays are inputs, and so is a Python float if it gets a gradient."""
        self.paths: dict[str, tuple[int | None, trees.Path]] = {}
        self.inputs, self.slots = {}, dict[str, trees.Path]()
        lasting: set[trees.Path] = set()
        if self.layer is not None:
            self.layer, lasting = prepared(
                self.layer, lambda layer: self._passes(layer)[0](*copy.deepcopy(self.arguments))
            )
        for k, (name, tree) in enumerate([*zip(self.names, self.arguments, strict=True), ("self", self.layer)]):
            for path, array in (
                {(): np.asarray(tree)} if isinstance(tree, (float, np.floating)) else trees.arrays(tree)
            ).items():
                full = name + trees.spelled(tree, path)
                if k < len(self.names) or path in lasting:
                    self.paths[full], self.inputs[full] = (k if k < len(self.names) else None, path), array
        given = {name: self.arguments[k] for name, (k, _) in self.paths.items() if k is not None}
        numbers = {name for name, tree in given.items() if isinstance(tree, (float, np.floating))}
        self.options = set() if self.forward_only else set(numbers)
        if self.forward_only:
            return
        found, layer = self._first_run()
        self.slots = {
            n: slot for n, (k, path) in self.paths.items() if k is None and (slot := trees.beside(layer, path))
        }
        for name, slot in list(self.slots.items()):
            is_updated = not np.array_equal(trees.at(layer, self.paths[name][1]), self.inputs[name])
            if is_updated and not np.any(trees.at(layer, slot)):  # it took a step, and cleared the gradient
                del self.slots[name]
        self.options = {name for name in numbers if found[name] is None}
        for name, (place, path) in list(self.paths.items()):
            if name in self.options or not self.inputs[name].size or (place is None and path in self.slots.values()):
                del self.paths[name], self.inputs[name]
        real = {k for k, _ in self.paths.values()}
        self.fixed = tuple(name for k, name in enumerate(self.names) if k not in real)

    def _first_run(self) -> tuple[dict[str, Any], Any]:
        """Where there are several outputs, the backward pass may take a gradient for the first alone."""
        ones = [np.ones_like(output) for output in self.forward(self.inputs)]
        try:
            if len(ones) < 2 or not _takes_no_seed(self._passes(self.layer)[1]):
                return self._run(self._filler(self.inputs), ones)
        except (TypeError, ValueError, AttributeError, AssertionError):
            if len(ones) < 2:
                raise
        self.first_output_only = True
        return self._run(self._filler(self.inputs), ones[:1])

    @staticmethod
    def _filler(point: Point) -> Fill:
        return lambda name, array: np.array(point[name] if name else array)

    def _arguments(self, fill: Fill) -> tuple[list[Any], Any]:
        names = {place: name for name, place in self.paths.items()}

        def filled(k: int | None, path: trees.Path, array: np.ndarray) -> Any:
            stale = k is None and path in self.slots.values()  # a layer may add to the gradients that it holds
            return fill(None, np.zeros_like(array)) if stale else fill(names.get((k, path)), array)

        def argument(k: int, tree: Any) -> Any:
            if isinstance(tree, (float, np.floating)):
                return tree if self.names[k] in self.options else fill(self.names[k], np.asarray(tree))[()]
            return trees.copied(tree, partial(filled, k))

        return [argument(k, tree) for k, tree in enumerate(self.arguments)], trees.copied(
            self.layer, partial(filled, None)
        )

    def _split(self, result: Any, backward: Any, arguments: list[Any]) -> tuple[Any, list[Any]]:
        """What the forward pass returned, as its outputs and, if there is one, its cache or gradients."""
        if self.forward_only:
            return result, []
        output, rest = self._output_and_rest(result, backward, arguments)
        return _leaves(output)[0] if self.first_output_only else output, rest

    def _output_and_rest(self, result: Any, backward: Any, arguments: list[Any]) -> tuple[Any, list[Any]]:
        if not isinstance(result, tuple) or len(result) < 2:
            if backward is None:
                raise TypeError("with no `backward`, the function must return (loss, gradients)")
            return result, []
        if backward is None:
            return result[0], [result[1] if len(result) == 2 else result[1:]]
        later = parameters(backward, required=True)[1:]
        takes_inputs = any(name[0] == "*" for name in later) or later[-len(self.names) :] == self.names
        is_output = trees.is_real(result[-1]) and not any(result[-1] is each for each in arguments)
        if is_output and (takes_inputs or len(later) != len(result) - 1):
            return result, []
        return result[0] if len(result) == 2 else result[:-1], [result[-1]]

    def _outputs(self, fill: Fill, reference: Any = None) -> list[Any]:
        arguments, layer = self._arguments(fill)
        forward, backward = self._passes(layer)
        result = (reference or forward)(*arguments)
        return _leaves(
            result if reference and not isinstance(result, tuple) else self._split(result, backward, arguments)[0]
        )

    def _run(self, fill: Fill, seeds: Sequence[Any]) -> tuple[dict[str, Any], Any]:
        arguments, layer = self._arguments(fill)
        forward, backward = self._passes(layer)
        handed: dict[int, Any] = {}
        own = {name: trees.at(layer, path) for name, (k, path) in self.paths.items() if k is None}
        for owner in [part for _, part in trees.walk(layer) if hasattr(part, "__dict__") and trees.children(part)]:
            for name, value in vars(owner).items():
                if "opt" in name and len(parameters(getattr(value, "update", None), required=True)) == 2:
                    vars(owner)[name] = Spy(value, handed)
        output, cache = self._split(forward(*arguments), backward, arguments)
        seed = _shaped_like(output, iter(seeds))
        fresh = self._arguments(fill)[0]  # the forward pass may have written to its own
        unseeded = True
        if backward is None:
            returned = cache[0]
        elif _takes_no_seed(backward):
            returned = backward()
        elif self._is_a_slope(backward, cache):
            returned = backward(*fresh[: len(parameters(backward))])
        else:
            returned, unseeded = self._call(backward, seed, output, cache, fresh), False
        found = self._by_name(returned, layer)
        for name, parameter in own.items():
            if found[name] is None:
                found[name] = trees.at(layer, self.slots[name]) if name in self.slots else handed.get(id(parameter))
        return {name: _times(seed, slope) for name, slope in found.items()} if unseeded else found, layer

    def _is_a_slope(self, backward: Any, cache: list[Any]) -> bool:
        """Whether it is like an activation's `grad(x)`, which takes no grad_output."""
        wanted, title = parameters(backward, required=True), getattr(backward, "__name__", "")
        if cache or not wanted or wanted[0][0] == "*" or len(wanted) > len(self.names):
            return False
        by_title = any(word in title for word in ("prime", "deriv", "grad", "slope"))
        return wanted[0] == self.names[0] or (by_title and not wanted[0].startswith(("d", "g", "up")))

    def _call(self, backward: Any, seed: Any, output: Any, cache: list[Any], arguments: list[Any]) -> Any:
        every, wanted = parameters(backward), parameters(backward, required=True)
        seeds = list(seed) if isinstance(seed, tuple) else [seed]
        if every[0][0] == "*":
            return backward(seed, *(cache or ([] if self.layer else arguments)))
        if cache and every[0] in ("cache", "ctx", "res", "residuals", "saved"):
            return backward(*cache, *(seeds if len(wanted) > 2 else [seed]))
        if cache:
            spread = isinstance(cache[0], tuple) and len(wanted) == len(seeds) + len(cache[0]) > len(seeds) + 1
            return backward(*(seeds if len(wanted) > len(seeds) else [seed]), *(cache[0] if spread else cache))
        alone = len(wanted) == len(seeds) and (self.layer or len(wanted) != 1 + len(arguments))
        first = seeds if alone or len(wanted) == len(seeds) + len(arguments) else [seed]
        later, given = every[len(first) :], dict(zip(self.names, arguments, strict=True))
        known = {**dict.fromkeys(_OUTPUTS, output), **given}
        if all(name in known for name in wanted[len(first) :]) and (wanted[len(first) :] or self.layer or not later):
            by_name = [known[name] for name in wanted[len(first) :]]
            return backward(*first, *by_name, **{n: given[n] for n in every[len(wanted) :] if n in given})
        return backward(*first, *(arguments if "*" in "".join(later) else arguments[: len(later)]))

    def _by_name(self, gradients: Any, layer: Any) -> dict[str, Any]:
        found: dict[str, Any] = dict.fromkeys(self.paths)
        own = [name for name, (k, path) in self.paths.items() if k is None and path not in self.slots.values()]
        real = sorted({k for name, (k, _) in self.paths.items() if k is not None and name not in self.options})
        if isinstance(gradients, Mapping):
            for name, (k, path) in self.paths.items():
                options = [path[-1:]] if k is None else [(self.names[k], *path), *[path] * bool(path)]
                found[name] = next((g for each in options if (g := trees.matching(gradients, each)) is not None), None)
            return found
        nested = len(real) == 1 and not trees.is_real(self.arguments[real[0]])
        if nested and isinstance(gradients, (list, tuple)) and all(map(trees.is_real, gradients)):
            gradients = [gradients]
        given = list(gradients) if isinstance(gradients, (list, tuple)) else [gradients]
        places = self._places(given, real, own)
        for name, (k, path) in self.paths.items():
            if (place := name if k is None else k) in places:
                found[name] = trees.matching(given[places.index(place)], () if k is None else path)
        return found

    def _places(self, given: list[Any], real: list[int], own: list[str]) -> list[Any]:
        """Which argument or parameter each of the returned gradients belongs to."""
        if len(given) == len(self.names):
            return list(range(len(given)))
        if len(given) < len(real):
            fitting = [k for k in real if getattr(self.arguments[k], "shape", None) == getattr(given[0], "shape", ())]
            likely = sorted(fitting, key=lambda k: self.names[k].lower() in _TARGETS)
            return likely[:1] if len(given) == 1 and likely else real[: len(given)]
        if len(given) <= len(real) + len(own):
            return [*real, *own][: len(given)]
        if len(given) < len(self.names) or all(each is None for each in given[len(self.names) :]):
            return list(range(len(given)))
        raise TypeError(f"the backward pass returned {len(given)} gradients for {len(self.names)} inputs")

    def forward(self, point: Point) -> list[np.ndarray]:
        return [np.array(output) for output in self._outputs(self._filler(point))]

    def backward(self, point: Point, grad_outputs: Sequence[np.ndarray]) -> dict[str, np.ndarray | None]:
        found = self._run(self._filler(point), [np.array(seed)[()] for seed in grad_outputs])[0]
        return {name: None if gradient is None else np.array(gradient) for name, gradient in found.items()}

    @contextmanager
    def _tracing(self, point: Mapping[str, Node], look: Look) -> Iterator[Fill]:
        try:
            with intercepted(look, [*self.passes, self.reference, *self.arguments]):
                yield lambda name, array: Traced(point[name] if name else op.constant(array), array.dtype, look)
        except Untraceable:
            raise
        except Exception as error:
            cause = error.__cause__ if isinstance(error.__cause__, Untraceable) else None
            raise cause or Untraceable(f"on traced arrays it raised {type(error).__name__}: {error}") from error

    def traced_forward(self, point: Mapping[str, Node], look: Look) -> list[Node]:
        with self._tracing(point, look) as fill:
            return list(map(node_of, self._outputs(fill, self.reference)))

    def traced_backward(
        self, point: Mapping[str, Node], grad_outputs: Sequence[Node], look: Look
    ) -> dict[str, Node | None]:
        if self.reference is not None:
            raise Untraceable("the forward pass is known only through its reference")
        dtype = np.result_type(*self.inputs.values())
        with self._tracing(point, look) as fill:
            found = self._run(fill, [Traced(seed, dtype, look) for seed in grad_outputs])[0]
            return {name: None if gradient is None else node_of(gradient) for name, gradient in found.items()}


def _times(seed: Any, slope: Any) -> Any:
    if slope is None or np.shape(seed) != np.shape(slope)[: np.ndim(seed)]:
        return seed * slope if slope is not None and not np.shape(slope) else slope
    return np.reshape(seed, np.shape(seed) + (1,) * (np.ndim(slope) - np.ndim(seed))) * slope


def _leaves(output: Any) -> list[Any]:
    if isinstance(output, (list, tuple, Mapping)):
        return [leaf for part in trees.children(output).values() for leaf in _leaves(part)]
    return [output] if trees.is_real(output) else []


def _shaped_like(output: Any, seeds: Iterator[Any]) -> Any:
    if isinstance(output, Mapping):
        return {key: _shaped_like(part, seeds) for key, part in output.items()}
    if isinstance(output, (list, tuple)):
        return (list if isinstance(output, list) else tuple)(_shaped_like(part, seeds) for part in output)
    return next(seeds) if trees.is_real(output) else None
