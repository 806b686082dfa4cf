"""Models of any size, as `.bp` text."""


def layers(depth):
    """A fully connected network in which each layer has names of its own."""
    lines = ["size n0", f"input a0[n0], y[n{depth}]", f"C = sum((a{depth} - y)^2) / 2"]
    for l in range(1, depth + 1):
        lines += [f"size n{l}", f"param W{l}[n{l}, n{l - 1}], b{l}[n{l}]"]
        lines += [f"z{l} = W{l} @ a{l - 1} + b{l}", f"a{l} = tanh(z{l})"]
    return "\n".join(lines)


def claims(count, first=1):
    """Different true claims about one layer."""
    kinds = [
        "d({k} * C + sum(z1^2), z1) = {k} * (a1 - y) * (1 - a1^2) + 2 * z1",
        "d(sum(exp(a0 / {k})), a0) = exp(a0 / {k}) / {k}",
        "d(C, W1) * {k} = outer({k} * d(C, z1), a0)",
        "d(C, z1) + {k} * z1 = (a1 - y) * (1 - a1^2) + {k} * z1",
    ]
    return layers(1) + "".join(f"\nclaim c{k}: {kinds[k % 4].format(k=k)}" for k in range(first, first + count))
