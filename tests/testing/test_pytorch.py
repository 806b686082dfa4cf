import doctest
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bpproof import Reference, gradcheck

torch = pytest.importorskip("torch")
F = torch.nn.functional
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tensor(*shape, dtype=torch.float64, grad=True):
    return torch.randn(shape).to(dtype).requires_grad_(grad)


def custom(forward, backward):
    """A Function that saves its inputs, and calls `backward(*grad_outputs, *inputs)`."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, *grad_outputs):
            return backward(*grad_outputs, *ctx.saved_tensors)

    return Custom.apply


def verdict(function, inputs, **options):
    return gradcheck(function, inputs, raise_exception=False, **options).verdict


def swish(slip=1):
    return custom(lambda x: x * x.sigmoid(), lambda g, x: g * x.sigmoid() * (1 + slip * x * (1 - x.sigmoid())))


class Affine(torch.autograd.Function):
    @staticmethod
    def forward(x, weight, bias, scale):
        return scale * x @ weight.T + (0 if bias is None else bias)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs[:2])
        ctx.scale = inputs[3]

    @staticmethod
    def backward(ctx, g):
        x, weight = ctx.saved_tensors
        gradients = ctx.scale * g @ weight, ctx.scale * g.T @ x, g.sum(0), None
        return tuple(each if needed else None for each, needed in zip(gradients, ctx.needs_input_grad, strict=True))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_float_type_has_proofs_and_finds_a_small_slip(dtype):
    assert verdict(swish(), tensor(3, 4, dtype=dtype)) == "proved"
    assert verdict(swish(1.001), tensor(3, 4, dtype=dtype)) == "refuted"


def test_options_and_inputs_without_gradients():
    result = gradcheck(Affine.apply, (tensor(2, 3, grad=False), tensor(4, 3), None, 0.5), eps=1e-6, atol=1e-4)
    assert (result.verdict, result.shapes) == ("proved", {"weight": (4, 3)})
    assert (result.skipped, result.fixed) == (("x",), ("scale",))


def test_none_for_an_input_that_requires_a_gradient_means_zero():
    assert verdict(custom(torch.mul, lambda g, x, y: (g * y, None)), (tensor(3), tensor(3))) == "refuted"
    assert verdict(custom(lambda x, y: 2 * x, lambda g, x, y: (2 * g, None)), (tensor(3), tensor(3))) == "proved"
    assert verdict(lambda x: x.detach() * 2, tensor(3)) == "refuted"


def test_a_weight_of_ones_hides_nothing():
    forgetful = custom(torch.mul, lambda g, x, w: (g, None))
    assert verdict(forgetful, (tensor(3), torch.ones(3, dtype=torch.float64))) == "refuted"


@pytest.mark.parametrize(("sign", "expected"), [(-1, "proved"), (1, "refuted")])
def test_several_outputs(sign, expected):
    both = custom(lambda x: (x.sin(), x.argmax(), x.cos()), lambda a, _, b, x: a * x.cos() + sign * b * x.sin())
    assert verdict(both, tensor(3)) == expected


@pytest.mark.parametrize(("joined", "expected"), [(all, "proved"), (any, "refuted")])
def test_a_backward_pass_that_is_given_none(joined, expected):
    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return 2 * x, 3 * x

        @staticmethod
        def backward(ctx, a, b):
            if joined([a is None, b is None]):
                return None
            return (0 if a is None else 2 * a) + (0 if b is None else 3 * b)

    assert verdict(Pair.apply, tensor(2)) == expected


def test_a_wrong_shape_is_refuted():
    result = gradcheck(custom(torch.t, lambda g, x: g), tensor(2, 3), raise_exception=False)
    assert result.verdict == "refuted" and "[3, 2], not [2, 3]" in result.reason


@pytest.mark.parametrize(("slip", "expected"), [(1, "proved"), (2, "refuted")])
def test_modules_and_closures(slip, expected):
    class Block(torch.nn.Linear):
        def forward(self, x):
            return swish(slip)(super().forward(x))

    block, x = Block(3, 2).double(), tensor(4, 3, grad=False)
    assert verdict(block, x) == expected
    assert verdict(lambda weight: block(x).sum(), block.weight) == expected
    assert verdict(lambda x: swish(slip)(x.T).relu(), [tensor(2, 3) * 2]) == expected


def test_a_function_that_works_in_place():
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x.exp_())
            ctx.save_for_backward(x)
            return x

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0]

    assert verdict(Exp.apply, tensor(3)) == "proved"


@pytest.mark.parametrize("fails", [False, True])
def test_the_users_tensors_are_left_as_they_were(fails):
    def backward(g, x):
        return 1 / 0 if fails else g

    class Net(torch.nn.BatchNorm1d):
        def forward(self, x):
            return custom(torch.clone, backward)(super().forward(x))

    net, x = Net(3), tensor(3, 4, dtype=torch.float32).T.detach().requires_grad_()
    x.grad = gradient = torch.ones(4, 3)

    def state():
        return [(each.tolist(), each.data_ptr(), each.stride()) for each in (x, x.grad, *net.state_dict().values())]

    before = state()
    if fails:
        with pytest.raises(ZeroDivisionError):
            gradcheck(net, x)
    else:
        assert gradcheck(net, x).ok
    assert state() == before and x.grad is gradient and net.weight.grad is None


def test_second_derivatives():
    result = gradcheck(swish(), tensor(3), order=2)
    assert result.verdict == "proved" and "second derivatives" in result.reason
    cut_off = custom(torch.exp, lambda g, x: g * x.detach().exp())
    assert verdict(cut_off, tensor(3)) == "proved"
    with pytest.raises(AssertionError, match="refuted: for second derivatives"):
        gradcheck(cut_off, tensor(3), order=2)


@pytest.mark.parametrize(
    ("slope", "expected"),
    [
        (lambda x: 2 * x.data, "proved"),
        (lambda x: torch.from_numpy(2 * np.asarray(x.detach().numpy())), "proved"),
        (lambda x: torch.tensor((2 * x).tolist(), dtype=x.dtype), "agrees"),
        (lambda x: 2 * x if x.sum() < 1 else x + x, "proved"),
        (lambda x: 2 * x if x.sum() < 1 else x, "refuted"),
        (lambda x: 2 * x if x.max().item() < 1 else x + x, "agrees"),
        (lambda x: 2 * x if x.detach().numpy().max() < 1 else x, "refuted"),
        (lambda x: 2 * x if float(x.detach().max()) < 1 else x + x, "agrees"),
        (lambda x: 2 * x + 0 * x.sigmoid().add(1).lgamma(), "agrees"),
        (lambda x: torch.from_numpy(2.0001 * x.detach().numpy()), "refuted"),
        (lambda x: 2 * x.mean().item(), "refuted"),
    ],
)
def test_what_leaves_the_tensors_is_followed_or_ends_the_proof(slope, expected):
    assert verdict(custom(torch.square, lambda g, x: g * slope(x)), tensor(3)) == expected


@pytest.mark.parametrize("leave", [bool, lambda t: t.item(), lambda t: t.numpy(), lambda t: t.double().item() > 0])
def test_a_rare_wrong_branch_is_never_proved(leave):
    rare = custom(torch.square, lambda g, x: 0 * g if leave(x.detach().prod() == 1234.5) else 2 * g * x)
    assert verdict(rare, tensor(3)) != "proved"


def test_a_cast_inside_the_function_sets_the_precision():
    single = custom(lambda x: x.float().tanh().to(x.dtype), lambda g, x: g * (1 - x.float().tanh() ** 2))
    assert verdict(single, tensor(5) * 1.1) == "proved"


@pytest.mark.parametrize(
    ("reference", "dtype"),
    [
        (lambda x: x.softmax(-1), torch.float64),
        (lambda x: x.softmax(-1), torch.bfloat16),
        (lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), torch.float16),
        ("softmax", torch.float32),
    ],
)
def test_an_opaque_kernel(reference, dtype):
    def kernel(x):
        return x.softmax(-1) if x.data_ptr() else None

    def right(g, x):
        return kernel(x) * (g - (g * kernel(x)).sum(-1, keepdim=True))

    x = tensor(2, 3, dtype=dtype)
    reference = Reference("softmax", "p", "z") if reference == "softmax" else reference
    assert verdict(custom(kernel, right), x, reference=reference) == "agrees"
    assert verdict(custom(kernel, lambda g, x: g * kernel(x) * (1 - kernel(x))), x, reference=reference) == "refuted"
    assert "reference=" in gradcheck(custom(kernel, right), x, raise_exception=False).reason


def test_a_random_function_is_told_how_to_freeze():
    assert "Freeze" in gradcheck(F.dropout, tensor(40), raise_exception=False).reason


def test_faulty_calls_are_explained():
    with pytest.raises(ValueError, match="requires_grad"):
        gradcheck(torch.exp, tensor(2, grad=False))
    with pytest.raises(TypeError, match="complex"):
        gradcheck(torch.exp, tensor(2, dtype=torch.complex128))
    with pytest.raises(TypeError, match="no tensor of floats"):
        gradcheck(torch.argmax, tensor(2))
    with pytest.raises(TypeError, match="check_forward_ad"):
        gradcheck(torch.exp, tensor(2), check_forward_ad=True)
    with pytest.raises(ValueError, match="order"):
        gradcheck(torch.exp, tensor(2), order=3)


def test_numpy_code_does_not_import_torch():
    code = "import bpproof, numpy, sys; bpproof.gradcheck(lambda x: x, lambda g, x: g, [numpy.ones(2)])"
    subprocess.run([sys.executable, "-c", code + "; assert 'torch' not in sys.modules"], check=True)


def test_the_documented_examples():
    """Their blocks are marked `py`, so that the test of all pages does not need PyTorch."""
    page = Path(__file__).parents[2] / "docs" / "pytorch.md"
    outcome = doctest.testfile(str(page), module_relative=False, optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed
