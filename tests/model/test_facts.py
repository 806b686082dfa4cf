"""What Facts is certain of is true at every integer point, and it is certain of the plain things."""

from itertools import product
from random import Random

import pytest

from bpproof.model.facts import Facts
from bpproof.model.integers import Unknown, integer

i, j = (Unknown("index", (name, 0)) for name in "ij")
n = Unknown("size", "n")
POINTS = [
    dict(zip((i, j, n), map(integer, at), strict=True)) for at in product(range(-4, 7), range(-4, 7), range(1, 6))
]


def linear(random):
    e = sum((u.linear * random.choice((0, 0, 1, -1, 2)) for u in (i, j, n)), integer(random.randint(-3, 3)))
    return e + (i.linear + random.randrange(3)) // random.choice((2, 3)) * random.choice((0, 0, 1, -2))


@pytest.mark.parametrize("seed", range(25))
def test_certain_answers_hold_at_every_point(seed):
    random = Random(seed)
    rows = [linear(random) for _ in range(3)]
    rows += [-rows[0]] * (seed % 2)
    inside = [p for p in POINTS if all(row.substitute(p).constant >= 0 for row in rows)]
    for facts in (Facts().assume(rows), Facts().assume(rows).tight):
        assert not (facts.contradictory and inside)
        for goal in [linear(random) for _ in range(6)]:
            values = [goal.substitute(p).constant for p in inside[::3]]
            assert not facts.entails(goal) or min(values, default=0) >= 0
            assert [facts.reduce(goal).substitute(p).constant for p in inside[::3]] == values


def test_ranges_and_parity():
    facts = Facts().assume([i.linear - 1, n.linear - i.linear - 1])
    assert facts.entails(n.linear - 2)
    assert not facts.entails(n.linear - 3)
    assert facts.excludes([i.linear * 2 - j.linear * 2 - 1, j.linear * 2 - i.linear * 2 + 1])
    assert not facts.excludes([i.linear * 2 - j.linear - 1, j.linear - i.linear * 2 + 1])


def test_an_implied_equality_reaches_inside_a_member():
    width = Unknown("size", "m", (i.linear,)).linear
    last = Unknown("size", "m", (n.linear,)).linear
    assert Facts().assume([n.linear - i.linear, i.linear - n.linear]).tight.equal(width, last)
    assert not Facts().assume([n.linear - i.linear]).tight.equal(width, last)
