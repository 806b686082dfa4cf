"""A function of PyTorch tensors as a Subject. Its backward pass is whatever autograd runs for it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.autograd.function import FunctionCtx
from torch.utils._pytree import keystr, tree_leaves_with_path, tree_map_only

from bpproof.testing.check import check
from bpproof.testing.result import GradientCheck
from bpproof.testing.signatures import parameters
from bpproof.testing.subject import Point, Subject
from bpproof.tracing.array import Traced, node_of
from bpproof.tracing.aten import Casts, tensors_in
from bpproof.tracing.aten_exits import traced
from bpproof.tracing.aten_memory import Tensor, dtype_for, numbers_of, tensor_like
from bpproof.tracing.graph import Look, Node, Untraceable
from bpproof.tracing.interception import intercepted

_WRONG_SHAPE = re.compile(r"Function (\w+) returned an invalid gradient at index (\d+) - got (\[.*?\]).*(\[.*\])")


def check_tensors(function: Any, inputs: Any, domain: Any, reference: Any, order: int) -> GradientCheck:
    """The first failure, or else the weakest verdict, among all the ways in which autograd may run the function."""
    results = []
    try:
        for title, subject in _subjects(Call(function, inputs), reference, order):
            result = check(subject, domain)
            results.append(replace(result, reason=title + result.reason))
            if not result.ok:
                return results[-1]
    except RuntimeError as error:
        if not (found := _WRONG_SHAPE.search(str(error))):
            raise
        node, number, got, right = found.groups()
        return GradientCheck("refuted", f"gradient {number} of {node} has shape {got}, not {right}")
    proved = replace(results[0], reason=results[0].reason + ", and so are the second derivatives" * (order == 2))
    return next((result for result in results if result.verdict == "agrees"), proved)


def _subjects(call: Call, reference: Any, order: int) -> Iterator[tuple[str, TorchCode]]:
    yield "", TorchCode(call, reference)
    with patch.object(FunctionCtx, "set_materialize_grads", autospec=True) as unmaterialised:
        outputs = call.sample()
    for k in range(len(outputs)) if unmaterialised.called and outputs[1:] else ():
        alone = reference and (lambda *arguments, k=k: reference(*arguments)[k])
        yield f"with only output {k} in use, ", TorchCode(OneOutput(call, k), alone)
    if order == 2:
        yield "for second derivatives, ", TorchCode(Backward(call))


class Call:
    """A function and its arguments, with a name for each tensor: those of a module too."""

    def __init__(self, function: Callable[..., Any], inputs: Any) -> None:
        self.function = function
        self.arguments = tuple(inputs) if type(inputs) in (tuple, list) else (inputs,)
        named = _argument_names(function)
        self.names = [named[k] if k < len(named) else f"input{k}" for k in range(len(self.arguments))]
        found = [
            (name + keystr(path), leaf)
            for name, argument in zip(self.names, self.arguments, strict=True)
            for path, leaf in tree_leaves_with_path(argument)
        ]
        self.options = [name for name, leaf in found if not isinstance(leaf, Tensor) and leaf is not None]
        self.modules: list[torch.nn.Module] = []
        if isinstance(module := getattr(function, "__self__", function), torch.nn.Module):
            self.modules += module.modules()
            found += [(f"self.{name}", each) for name, each in (*module.named_parameters(), *module.named_buffers())]
        first = {id(leaf): name for name, leaf in reversed(found) if isinstance(leaf, Tensor)}
        self.tensors: dict[str, Tensor] = {name: leaf for name, leaf in found if first.get(id(leaf)) == name}
        self.differentiated = [name for name, x in self.tensors.items() if x.requires_grad and x.numel()]
        if not self.differentiated:
            raise ValueError("no input has both entries and requires_grad=True, so there is no gradient to check")
        for name, tensor in self.tensors.items():
            if tensor.is_complex() or tensor.layout != torch.strided:
                raise TypeError(f"`{name}` is complex or sparse, and gradcheck takes only dense tensors of reals")

    @contextmanager
    def holding(self, point: Point) -> Iterator[dict[str, Tensor]]:
        """The user's own tensors, on new memory for the while, since a closure may know them by identity."""
        held: dict[str, Tensor] = {}
        with ExitStack() as stack:
            for name, tensor in self.tensors.items():
                copy = tensor_like(point[name], tensor) if name in point else tensor.detach().clone()
                if tensor.is_leaf:
                    stack.callback(setattr, tensor, "grad", tensor.grad)
                    stack.callback(setattr, tensor, "data", tensor.data)
                    tensor.data, tensor.grad = copy, None
                held[name] = tensor if tensor.is_leaf else copy.requires_grad_()
            yield held

    def outputs(self, held: Mapping[str, Tensor]) -> list[Tensor]:
        """It is given clones, to which it may write."""
        clones = {id(tensor): held[name].clone() for name, tensor in self.tensors.items() if name in held}
        result = self.function(*tree_map_only(Tensor, lambda tensor: clones[id(tensor)], self.arguments))
        if any(tensor.is_complex() for tensor in tensors_in(result)):
            raise TypeError("the function returns a complex tensor, and gradcheck takes only reals")
        reals = [tensor for tensor in tensors_in(result) if tensor.is_floating_point()]
        if not reals:
            raise TypeError("the function returns no tensor of floats")
        return self.judged(reals)

    def judged(self, outputs: list[Tensor]) -> list[Tensor]:
        """As in torch.autograd.gradcheck: those that have a gradient. If none has, the claim is that all are zero."""
        return [tensor for tensor in outputs if tensor.requires_grad] or outputs

    def gradients(self, held: Mapping[str, Tensor], seeds: Sequence[Tensor], twice: bool = False) -> list[Tensor]:
        """To autograd, None is zero. It does not mean that an input is skipped."""
        inputs = [held[name] for name in self.differentiated]
        pairs = [pair for pair in zip(self.outputs(held), seeds, strict=True) if pair[0].requires_grad]
        if not pairs:
            return [torch.zeros_like(tensor) for tensor in inputs]
        outputs, seeds = zip(*pairs, strict=True)
        found = torch.autograd.grad(outputs, inputs, seeds, create_graph=twice, allow_unused=True)
        return [torch.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]

    def sample(self) -> list[Tensor]:
        with torch.enable_grad(), self.holding({}) as held:
            return [tensor.detach() for tensor in self.outputs(held)]


class OneOutput(Call):
    """With the other outputs unused, a backward pass may be given None for them, and take another branch."""

    def __init__(self, call: Call, number: int) -> None:
        vars(self).update(vars(call))
        self.call, self.number = call, number

    def outputs(self, held: Mapping[str, Tensor]) -> list[Tensor]:
        return [self.call.outputs(held)[self.number]]


class Backward(Call):
    """The backward pass of a call, as a function of its inputs and grad_outputs. Its own gives second derivatives."""

    def __init__(self, call: Call) -> None:
        vars(self).update(vars(call))
        self.call, outputs, random = call, call.sample(), np.random.default_rng(0)
        self.seeds = [f"grad_output[{k}]" for k in range(len(outputs))]
        seeds = [tensor_like(random.normal(size=tuple(like.shape)), like).requires_grad_() for like in outputs]
        self.tensors = call.tensors | dict(zip(self.seeds, seeds, strict=True))
        self.differentiated = call.differentiated + self.seeds

    def outputs(self, held: Mapping[str, Tensor]) -> list[Tensor]:
        return self.call.gradients(held, [held[name].clone() for name in self.seeds], twice=True)


def _argument_names(function: Any) -> list[str]:
    owner = getattr(function, "__self__", function)
    if inspect.isclass(owner) and issubclass(owner, torch.autograd.Function):
        names = parameters(owner.forward)[owner.setup_context is torch.autograd.Function.setup_context :]
    else:
        names = parameters(function.forward if isinstance(function, torch.nn.Module) else function)
    return [name for name in names if name[0] != "*"]


class TorchCode(Subject):
    """Every tensor of floats is an input. `reference` takes stand-ins, and is traced in place of the call."""

    def __init__(self, call: Call, reference: Callable[..., Any] | None = None) -> None:
        with Casts() as self.casts:
            self.call, self.reference, self.outputs = call, reference, call.sample()
        varied = [name for name, tensor in call.tensors.items() if tensor.is_floating_point() and tensor.numel()]
        self.inputs = {name: numbers_of(call.tensors[name]) for name in varied}
        self.fixed = (*(name for name in call.tensors if name not in varied), *call.options)
        self.dtypes = {tensor.dtype for tensor in (*self.outputs, *(call.tensors[name] for name in varied))}

    @property
    def epsilon(self) -> float:
        return max(torch.finfo(dtype).eps for dtype in self.dtypes | self.casts.dtypes)

    def rounded(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        values = np.array(values, like.dtype)
        is_carried = torch.bfloat16 in self.dtypes and like.dtype == np.float32
        return numbers_of(torch.from_numpy(values).bfloat16()) if is_carried else values

    def _by_name(self, gradients: Sequence[Any]) -> dict[str, Any]:
        return dict.fromkeys(self.inputs) | dict(zip(self.call.differentiated, gradients, strict=True))

    def forward(self, point: Point) -> list[np.ndarray]:
        with torch.enable_grad(), self.call.holding(point) as held:
            return [numbers_of(tensor) for tensor in self.call.outputs(held)]

    def backward(self, point: Point, grad_outputs: Sequence[np.ndarray]) -> dict[str, np.ndarray | None]:
        seeds = [_seed(values, like) for values, like in zip(grad_outputs, self.outputs, strict=True)]
        with torch.enable_grad(), self.call.holding(point) as held:
            return self._by_name([numbers_of(tensor) for tensor in self.call.gradients(held, seeds)])

    def traced_forward(self, point: Mapping[str, Node], look: Look) -> list[Node]:
        if self.reference is None:
            return self._traced(self.call.outputs, point, look)
        known = {id(tensor): name for name, tensor in self.call.tensors.items()}

        def stand_in(tensor: Tensor) -> Any:
            name = known[id(tensor)]
            return Traced(point[name], dtype_for(tensor), look) if name in point else numbers_of(tensor)

        result = self.reference(*tree_map_only(Tensor, stand_in, self.call.arguments))
        return [node_of(each) for each in (result if isinstance(result, (tuple, list)) else [result])]

    def traced_backward(
        self, point: Mapping[str, Node], grad_outputs: Sequence[Node], look: Look
    ) -> dict[str, Node | None]:
        if self.reference is not None:
            raise Untraceable("the forward pass is known only through its reference")
        seeds = [_seed(np.ones(node.shape), like) for node, like in zip(grad_outputs, self.outputs, strict=True)]
        more = [*zip(seeds, grad_outputs, strict=True)]
        return self._by_name(self._traced(lambda held: self.call.gradients(held, seeds), point, look, more))

    def _traced(
        self, run: Callable[..., list[Tensor]], point: Mapping[str, Node], look: Look, more: Sequence[Any] = ()
    ) -> list[Node]:
        def attempt() -> list[Node]:
            with torch.enable_grad(), self.call.holding({}) as held:
                return traced(lambda: run(held), [*((held[name], point[name]) for name in point), *more], look)

        try:
            return attempt()
        except Untraceable:
            # Code that goes through NumPy may need that tracer's stand-ins, which would confuse code that does not.
            with suppress(Untraceable), intercepted(look, [self.call.function, *self.call.modules]):
                return attempt()
            raise


def _seed(values: np.ndarray, like: Tensor) -> Tensor:
    return torch.tensor(np.array(values, order="C"), dtype=like.dtype, device=like.device)
