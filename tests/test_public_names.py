import ast
import pkgutil
from pathlib import Path

import pytest
import sympy as sp

import bpproof
from bpproof import notation
from bpproof.model import functions, nodes

WORDS = {name for name, value in vars(notation).items() if isinstance(value, type)}


def test_every_public_name_loads_and_is_not_a_submodule():
    assert all(callable(getattr(bpproof, name)) for name in bpproof.__all__)
    assert not {module.name for module in pkgutil.iter_modules(bpproof.__path__)} & set(bpproof.__all__)
    with pytest.raises(AttributeError):
        _ = bpproof.no_such_name


def test_type_checkers_see_the_same_names():
    (branch,) = [node for node in ast.parse(Path(bpproof.__file__).read_text()).body if isinstance(node, ast.If)]
    assert {alias.asname for line in branch.body for alias in line.names if alias.asname} | WORDS == {*bpproof.__all__}


def test_python_has_every_word_of_the_language():
    own = {row.sympy for row in functions.FUNCTIONS.values() if not hasattr(sp, row.sympy.__name__)}
    assert {getattr(bpproof, word) for word in WORDS} >= {*nodes.ARITY, *nodes.REDUCTIONS.values(), *own}
