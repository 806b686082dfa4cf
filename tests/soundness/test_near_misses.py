"""False claims that the labels under claims/ cannot guard."""

from pathlib import Path

from bpproof import load, loads
from bpproof.kernel.problems import Problem
from bpproof.kernel.theory import Theory
from bpproof.prove.algebra import algebra
from bpproof.prove.prover import Effort, NoProof, Prover


def test_no_false_claim_that_was_once_proved_is_proved_again():
    """Some are beyond the refuter, and would be `unknown` even if the kernel proved them."""
    model = load(Path(__file__).parents[1] / "claims" / "found.bp")
    for claim in model.claims:
        outcome = Prover(model.network).attempt(model.checked(claim).link(0, 1), claim.name, Effort.FULL)
        assert isinstance(outcome, NoProof), claim.name


def closes_by_clearing(claim):
    model = loads(f"size n\nclaim c: {claim}")
    problem = Problem(Theory(model.network), model.checked(model.claims[0]).link(0, 1))
    return problem.goal().without_denominators(algebra).closed


def test_a_guarded_denominator_is_not_cleared():
    """The search splits into cases first, so it never asks for this. The kernel must not rely on that."""
    assert closes_by_clearing("n / (n - 1) - 1 / (n - 1) = 1")
    assert not closes_by_clearing("where(n > 1, n / (n - 1) - 1 / (n - 1), 0) = 1"), "guarded denominator"
