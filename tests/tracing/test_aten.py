"""A trace made at one point must give PyTorch's own numbers at another, forward and backward."""

import numpy as np
import pytest

from bpproof.testing.exact import Exact
from bpproof.tracing import operations as op
from bpproof.tracing.graph import Untraceable

torch = pytest.importorskip("torch")

from bpproof.testing.pytorch import Call, TorchCode  # noqa: E402

F = torch.nn.functional
LABELS = torch.tensor([2, 0, 2])
MASK = torch.ones(3, 4, dtype=torch.bool).tril()


def through_views(x, y):
    z = x.clone()
    z.T[1:3] *= y.T[:2]
    z.diagonal().add_(y[0, :3])
    row = z[0]
    z.exp_()
    return z + row


def into_constants(x, y):
    z = torch.zeros(4, 3, dtype=x.dtype).T
    z[1] = x[0] * y[1]
    z[:, 2] += x[:, 1]
    return z


def through_numpy(x, y):
    z = x.detach().clone()
    np.tanh(z.numpy()[1], out=z.numpy()[0])
    shared = np.zeros((3, 4))
    tensor = torch.from_numpy(shared)
    shared += y.detach().numpy()
    return z * tensor + x


def with_out(x, y):
    z = torch.empty(0, dtype=x.dtype)
    torch.mul(x.detach(), y.data, out=z)
    return z * x


def without_autograd(x, y):
    with torch.inference_mode():
        z = x.T.reshape(3, 4) + y.T.contiguous().view(3, 4).to(x.dtype, copy=True)
    return z.clone() * x


def masked_write(x, y):
    z = x.clone()
    z[y < 0] = 0
    return z


def image(x):
    return torch.cat([x, x * x, x.flip(0), x.flip(1)]).reshape(1, 2, 4, 6)


@torch.library.custom_op("bpproof_tests::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x**3


UNARY = """abs exp expm1 exp2 sin cos tan sinh cosh tanh asinh atan sigmoid erf erfc relu neg sign square reciprocal
    tril triu ravel t sum mean prod max min var std norm"""
ACTIVATIONS = "gelu silu elu selu leaky_relu softplus logsigmoid hardtanh hardswish mish softsign glu normalize relu6"
OF_MATRICES = [
    lambda a, b: a.det() + a.slogdet().logabsdet,
    torch.linalg.solve,
    lambda a, b: torch.cdist(a, b.T),
]
FOR_ALL_VALUES = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x) for name in UNARY.split()},
    **{name: lambda x, y, name=name: getattr(F, name)(x) for name in ACTIVATIONS.split()},
    **{
        name: lambda x, y, name=name: getattr(torch, name)(x * x + 1)
        for name in ["log", "log1p", "log2", "log10", "sqrt", "rsqrt"]
    },
    **{
        name: getattr(torch, name)
        for name in ["add", "sub", "mul", "div", "maximum", "minimum", "hypot", "logaddexp", "kron"]
    },
    **{
        name: lambda x, y, name=name: getattr(torch, name)(x, 1)
        for name in ["softmax", "log_softmax", "logsumexp", "cumsum", "amax", "amin", "roll"]
    },
    **{name: getattr(F, name) for name in ["mse_loss", "l1_loss", "smooth_l1_loss", "linear", "cosine_similarity"]},
    **{f.__name__: f for f in (through_views, into_constants, through_numpy, with_out, without_autograd, masked_write)},
    "scalars": lambda x, y: torch.add(1 - x, y, alpha=3) / 2 + 2**x + (x * x + 1) ** y,
    "fills": lambda x, y: x.clone().zero_() + x.clone().fill_diagonal_(1) * y.sgn(),
    "finite": lambda x, y: x.nan_to_num() * y.isfinite(),
    "masks": lambda x, y: ((x > 0) & ~(y >= x) | (x == y)).to(x.dtype) * x + (x <= 0.5).sum() * y,
    "where": lambda x, y: torch.where(x > y, x, 0.1 * y).clamp(-0.5, 0.5),
    "row_max": lambda x, y: x.max(1, keepdim=True).values * y - x.min(0)[0],
    "argmax": lambda x, y: x.gather(1, y.argmax(1, keepdim=True)),
    "one_hot": lambda x, y: torch.zeros_like(x).scatter_(1, y.argmax(1, keepdim=True), 1.0) * x,
    "index": lambda x, y: x[LABELS] * y[torch.arange(3), LABELS, None] + y.index_select(0, LABELS),
    "index_add": lambda x, y: x.index_add(0, LABELS, y, alpha=2),
    "embedding": lambda x, y: F.embedding(LABELS, x),
    "cross_entropy": lambda x, y: F.cross_entropy(x, LABELS),
    "logits": lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid()),
    "attention": lambda x, y: x.masked_fill(~MASK, -torch.inf).softmax(-1) @ y.T,
    "products": lambda x, y: torch.einsum("ij,kj,kl->il", x, y, x) + x @ y[0] @ y + torch.outer(x[:, 0], y[0]),
    "linear": lambda x, y: F.linear(x, y, y[:, 0]),
    "inverse": lambda x, y: torch.linalg.inv(x @ y.T),
    "moves": lambda x, y: torch.stack([x.T.reshape(3, 4), y[:1].expand(3, 4), *y.repeat(2, 1).split(3)]),
    "pads": lambda x, y: F.pad(x, (1, 2), value=3.0) + F.pad(y, (2, 1), "reflect"),
    "unfold": lambda x, y: x.unfold(1, 2, 1),
    "layer_norm": lambda x, y: F.layer_norm(x, [4], y[0], y[1]),
    "batch_norm": lambda x, y: F.batch_norm(x, None, None, y[0], y[1], True),
    "conv1d": lambda x, y: F.conv1d(x[None], y.view(2, 3, 2), y[0, :2], padding=1, dilation=2),
    "conv2d": lambda x, y: F.conv2d(image(x), y.view(2, 1, 2, 3), stride=(2, 1), padding=(0, 1), groups=2),
    "transposed": lambda x, y: F.conv_transpose2d(image(x), y.view(2, 1, 2, 3), None, 2, 1, 1),
    "max_pool": lambda x, y: F.max_pool2d(image(x).cumsum(-1).sin(), 2, (1, 2)),
    "padded_pool": lambda x, y: F.max_pool2d(x[None], 3, 2, 1),
    "avg_pool": lambda x, y: F.avg_pool2d(image(x), 3, 2, 1),
    "upsample": lambda x, y: F.interpolate(image(x), scale_factor=1.5, mode="bilinear"),
    "angles": lambda x, y: x.tanh().asin() + y.tanh().acos() + x.atan2(y) + (2 + x * x).acosh(),
    "fused_attention": lambda x, y: F.scaled_dot_product_attention(x[None, None], *[y[None, None]] * 2, is_causal=True),
    "forward_only": lambda x, y: x * sum(f(y.detach()[:, :3], x.detach()) for f in OF_MATRICES),
    "custom_op": lambda x, y: cube(x.detach()) * y,
    "printed": lambda x, y: print(x, f"{x.sum():.2f}") or x * y,
}
NEAR_A_POINT = {
    "branch": lambda x, y: x * y if x.sum() > 0 else x + y,
    "item": lambda x, y: x / y.sum().item(),
    "tolist": lambda x, y: x * torch.tensor(y[0].tolist(), dtype=x.dtype),
    "selection": lambda x, y: x[y > 0] * 2,
    "nonzero": lambda x, y: x[torch.where(y > 0)],
    "nested_index": lambda x, y: x[0][torch.tensor([[y[0].argmax()]])],
    "nested_mask": lambda x, y: x * x.new_tensor([[each > 0 for each in y[0]]], dtype=torch.bool),
    "count": lambda x, y: x * int((y > 0).sum()),
    "sort": lambda x, y: x.sort(1, descending=True).values,
    "topk": lambda x, y: x.topk(2).values,
    "round": lambda x, y: x.round() * y,
}


def looked_and_agrees(function, moves):
    """Whether the trace looked at values. The tensors that it ran on hold other numbers than the point does."""
    random = np.random.default_rng(0)
    tensors = [torch.tensor(random.normal(size=(3, 4)), requires_grad=True) for _ in range(2)]
    call = Call(function, tensors)
    subject = TorchCode(call)
    point = {name: array + moves * random.normal(size=(3, 4)) for name, array in subject.inputs.items()}
    seeds = [np.asarray(random.normal(size=output.shape)) for output in subject.forward(point)]
    exact, looked = Exact(point | {"g": seeds[0]}, 80), []

    def look(node):
        looked.append(node.varies)
        return exact(node).astype(float)

    nodes = {name: op.variable(name, (3, 4)) for name in point}
    traced = subject.traced_forward(nodes, look)
    traced += subject.traced_backward(nodes, [op.variable("g", seeds[0].shape)], look).values()
    real = [*subject.forward(point), *subject.backward(point, seeds).values()]
    for node, array in zip(traced, real, strict=True):
        assert node.shape == array.shape
        np.testing.assert_allclose(exact(node).astype(float), array, rtol=1e-9, atol=1e-11)
    return any(looked)


@pytest.mark.parametrize("name", FOR_ALL_VALUES)
def test_a_trace_holds_at_other_points(name):
    assert not looked_and_agrees(FOR_ALL_VALUES[name], moves=1)


@pytest.mark.parametrize("name", NEAR_A_POINT)
def test_a_trace_that_depends_on_values_says_so(name):
    assert looked_and_agrees(NEAR_A_POINT[name], moves=name not in ("selection", "nonzero"))


def caught(x, y):
    try:
        return x * float(y.sum().detach())
    except Exception:
        return x


def into_an_array(x, y):
    array = np.zeros((3, 4))
    torch.from_numpy(array).copy_(x.detach())
    return y * array.sum()


def compiled(x, y):
    """As an extension in C++ does, it takes the pointer with no method that Python could watch."""
    z = x.detach().clone()
    torch._C.TensorBase.data_ptr(z)
    return z * y


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, y: x * float(y.sum().detach()), "Python float"),
        (lambda x, y: x * torch.tensor([[y[0, 0].detach()]]), "Python float"),
        (lambda x, y: x * x.new_tensor([y[0, 0].detach()]), "Python float"),
        (caught, "Python float"),
        (lambda x, y: x * np.asarray(y.detach()).sum(), "`__array__`"),
        (lambda x, y: x * (y.data_ptr() > 0), "`data_ptr`"),
        (lambda x, y: x.detach().clone().apply_(abs) * y, "`apply_`"),
        (lambda x, y: x * (y.detach().view(torch.int64) > 0), "another type"),
        (lambda x, y: x.lgamma(), "`lgamma`"),
        (lambda x, y: torch.fft.rfft(x).real, "complex|fft"),
        (into_an_array, "NumPy array"),
        (compiled, "compiled code"),
    ],
)
def test_nothing_escapes_in_silence(function, cause):
    before = dict(vars(torch.Tensor)), torch.from_numpy, np.zeros
    with pytest.raises(Untraceable, match=cause):
        looked_and_agrees(function, moves=1)
    assert before == (dict(vars(torch.Tensor)), torch.from_numpy, np.zeros)
