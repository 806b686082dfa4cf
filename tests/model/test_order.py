from math import inf

import pytest

import bpproof


def order_of(*lines):
    return bpproof.loads("\n".join(["size L", "input s", *lines])).network.order


def test_a_member_depends_only_on_earlier_ones():
    order = order_of("a{0} = s", "z{l} = 2 * a{l-1} for l in 1..L", "a{l} = z{l} for l in 1..L")
    assert order.offsets("z", "a") == (-inf, -1)
    assert order.offsets("a", "z") == (-inf, 0)
    assert (order.direction["a"], order.direction["s"]) == (1, 0)


def test_a_recurrence_may_run_down_or_turn_through_a_plain_name():
    assert order_of("g{L} = s", "g{l} = g{l+1} for l in 1..L-1").direction["g"] == -1
    order = order_of("h{0} = s", "h{l} = h{l-1} for l in 1..L", "c = h{L}", "h{l} = c * h{l-1} for l in L+1..2*L")
    assert order.offsets("h", "h") == (-inf, inf)


@pytest.mark.parametrize(
    "lines",
    [
        ["a{0} = s", "a{l} = a{l} + a{l-1} for l in 1..L"],
        ["a{0} = s", "a{L+1} = s", "a{l} = a{l-1} + a{l+1} for l in 1..L"],
        ["a{0} = s", "a{l} = b{l+1} for l in 1..L", "b{l} = a{l-1} for l in 1..L+1"],
        ["a{0} = s", "a{l} = c * a{l-1} for l in 1..L", "c = a{L}"],
        ["a{0} = s", "a{l} = sum(k in 0..l, a{k}) for l in 1..L"],
    ],
)
def test_a_circular_family_is_refused(lines):
    with pytest.raises(bpproof.InputError, match="from itself"):
        order_of(*lines)


def test_a_member_may_read_all_earlier_ones():
    assert order_of("a{0} = s", "a{l} = sum(k in 0..l-1, a{k}) for l in 1..L").offsets("a", "a") == (-inf, -1)
