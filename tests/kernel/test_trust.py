"""The search may do what it likes with goals, and still cannot get a false theorem."""

import ast
from pathlib import Path

import pytest

import bpproof
import bpproof.kernel
from bpproof.kernel.polynomials import OutOfBudget, Unsupported, budget
from bpproof.kernel.problems import Problem, by_induction
from bpproof.kernel.theory import Theory
from bpproof.prove.equations import head_of
from bpproof.prove.prover import NoProof, Prover
from bpproof.prove.unfolding import Search

KERNEL = sorted(Path(bpproof.kernel.__file__).parent.glob("*.py"))


def problems(text):
    model = bpproof.loads(text)
    theory = Theory(model.network)
    return [Problem(theory, model.checked(claim).link(0, 1), claim.name) for claim in model.claims]


@pytest.mark.parametrize("path", KERNEL, ids=lambda path: path.name)
def test_the_kernel_raises_and_never_asserts(path):
    assert not any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def test_only_the_kernel_makes_goals_and_theorems():
    package = Path(bpproof.__file__).parent
    for path in (path for path in package.rglob("*.py") if path not in KERNEL):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
        trusted = {a.name for node in imports if "kernel" in (node.module or "") for a in node.names}
        called = {node.func.id for node in ast.walk(tree) if isinstance(getattr(node, "func", None), ast.Name)}
        assert not called & trusted & {"Goal", "Theorem", "Equation"}, path


def test_a_theorem_needs_its_own_closed_goal():
    true, false = problems("input s\nclaim true: s = s\nclaim false: s = 0")
    assert true.theorem(true.goal()).needs == ()
    for goal in (true.goal(), false.goal()):
        with pytest.raises(Unsupported):
            false.theorem(goal)


def test_a_tactic_cannot_swap_its_goal():
    true, false = problems("input s\nclaim true: s = s\nclaim false: s = 0")
    with pytest.raises(Unsupported):
        false.goal().on_part(bool, lambda _: true.goal())


def test_an_equation_from_elsewhere_is_refused():
    assumed, plain = problems("input s\nclaim assumed: s = 0 if s = 0\nclaim plain: s = 0")
    (equation,) = assumed.goal().equations
    head = head_of(equation, plain.theory.network.order)
    assert assumed.goal().use(equation, *head).closed
    with pytest.raises(Unsupported):
        plain.goal().use(equation, *head)


def test_a_goal_that_had_an_induction_hypothesis_is_no_theorem_by_itself():
    (problem,) = problems("size L\ninput s\nh{0} = s\nh{l} = h{l-1} for l in 1..L\nclaim c: h{l} = s for l in 0..L")
    kept = []

    def keeping(goal):
        kept.append(Search().step_first(goal))
        return kept[-1]

    assert by_induction([(problem, problem.identity.ranges[0].index)], -1, (), keeping)
    with pytest.raises(Unsupported):
        problem.theorem(kept[0])


def test_a_claim_that_may_not_fit_is_refused():
    with pytest.raises(Unsupported):
        problems("size n\ninput x[n]\nclaim c: x[2] = x[2]")


def test_the_budget_counts_steps():
    (problem,) = problems("input a, b, c\nclaim c: (a + b + c)^200 = 0")
    with pytest.raises(OutOfBudget), budget(10_000):
        problem.goal()


@pytest.mark.parametrize(
    "claim",
    [
        "where(s == t, 1, 0) = 0 if s >= t and t >= s",
        "where(s == 1, 1, 0) = 0 if s >= 1 and s <= 1",
        "d(relu(a) - relu(-a), a) = where(a > 0, 1, 0)",
        "d(relu(s - stop(s)) - relu(stop(s) - s), s) = 0",
    ],
)
def test_ties_that_last_are_not_excused(claim):
    model = bpproof.loads(f"input s, t\na = relu(s)\nclaim c: {claim}")
    outcome = Prover(model.network).prove(model.checked(model.claims[0]).link(0, 1), thorough=True)
    assert isinstance(outcome, NoProof)
