"""A call that repeats the keywords and shapes of a checked one needs only to show that it does.

A training loop makes thousands of those, and general checks would cost a small network more than its arithmetic.
The text made here holds only numbers and names of its own. All else, keywords too, reaches it as a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

Shortcut = Callable[[Mapping[str, Any]], Any]
"""Returns None if the call is of another kind."""


class Text(str):
    """A piece of the shortcut's source."""


def _tests(x: str, like: Any, is_family: bool = False) -> list[str]:
    if type(like) is numpy.ndarray and like.dtype is numpy.dtype(float) and like.ndim:
        return [f"type({x}) is array", f"{x}.dtype is dtype", f"{x}.shape == {like.shape}"]
    if isinstance(like, float):
        return [f"isinstance({x}, float)"]
    if type(like) is list and is_family:
        items = [test for n, item in enumerate(like) for test in _tests(f"{x}[{n}]", item)]
        return [f"type({x}) is list", f"len({x}) == {len(like)}", *items]
    return ["False"]


def _argument(x: str, like: Any) -> Any:
    if isinstance(like, dict):
        return {member: _argument(f"{x}[{n}]", item) for n, (member, item) in enumerate(like.items())}
    return Text(x if like.ndim else f"real({x})")


def shortcut(
    given: Mapping[str, Any],
    arguments: Mapping[str, Any],
    function: Callable[..., Sequence[Any]],
    results: Sequence[Any],
    packed: Callable[[Sequence[Any]], Any],
) -> Shortcut | None:
    """For calls like `given`, which ran `function(*arguments.values())` and gave `packed(results)`.

    There is none if a value has to be converted first.
    """
    namespace: dict[str, Any] = {
        "array": numpy.ndarray,
        "dtype": numpy.dtype(float),
        "real": numpy.float64,
        "function": function,
    }

    def spelled(x: Any) -> str:
        if isinstance(x, dict):
            return "{" + ", ".join(f"{spelled(key)}: {spelled(item)}" for key, item in x.items()) + "}"
        if isinstance(x, (list, tuple)):
            return ("[{}]" if isinstance(x, list) else "({})").format("".join(f"{spelled(item)}, " for item in x))
        if isinstance(x, Text) or type(x) is int:
            return str(x)
        namespace[name := f"constant_{len(namespace)}"] = x
        return name

    own = {keyword: f"x{n}" for n, keyword in enumerate(given)}
    tests = [f"len(given) == {len(given)}"]
    for keyword, x in own.items():
        tests += _tests(x, given[keyword], keyword not in arguments or isinstance(arguments[keyword], dict))
    if "False" in tests:
        return None
    passed = [_argument(own[name], like) if name in own else like for name, like in arguments.items()]
    returned = [
        {member: Text(f"results[{n}][{member}]") for member in x} if isinstance(x, dict) else Text(f"results[{n}]")
        for n, x in enumerate(results)
    ]
    lines = [
        "def shortcut(given):",
        *(f" {x} = given.get({spelled(keyword)})" for keyword, x in own.items()),
        f" if {' and '.join(tests)}:",
        f"  results = function{spelled(tuple(passed))}",
        f"  return {spelled(packed(returned))}",
    ]
    exec("\n".join(lines), namespace)
    return namespace["shortcut"]
