"""A verdict never rests on a shape or a name that the reader only guessed."""

import pytest

from bpproof import check_document

SHAPES = r"Let $\mathbf{X} \in \mathbb{R}^{p \times q}$, $\mathbf{x} \in \mathbb{R}^q$ and $\mathbf{B} \in \mathbb{R}^{q \times q}$."  # noqa: E501
SQUARES = r"\nabla_{\mathbf{X}} \operatorname{tr}(\mathbf{X}^T \mathbf{X}) = 2 \mathbf{X}"
FORM = r"\nabla_{\mathbf{x}} (\mathbf{x}^T \mathbf{B} \mathbf{x}) = "


def verdicts(*formulas, before=""):
    text = "\n\n".join([before, *(f"$${each}$$" for each in formulas)])
    return [claim.verdict for claim in check_document("notes.md", text, hints=False).claims]


@pytest.mark.parametrize("font", [r"\mathbf", ""])
def test_a_matrix_and_a_vector_may_share_a_letter(font):
    right, wrong = FORM + r"(\mathbf{B} + \mathbf{B}^T) \mathbf{x}", FORM + r"2 \mathbf{B} \mathbf{x}"
    shapes, *formulas = (each.replace(r"\mathbf", font) for each in (SHAPES, SQUARES, right, wrong))
    assert verdicts(*formulas, before=shapes) == ["proved", "proved", "refuted"]


@pytest.mark.parametrize(
    "formula",
    [
        SQUARES,
        FORM + r"2 \mathbf{B} \mathbf{x}",
        r"\frac{\partial}{\partial x}(x^T B x) = 2 B x",
        r"\frac{\partial}{\partial X} \operatorname{tr}(X X) = 2 X",
        r"\frac{\partial}{\partial \mathbf{X}}(\mathbf{X} \mathbf{X}) = 2 \mathbf{X}",
    ],
)
def test_a_tensor_of_unstated_shape_is_not_taken_for_a_number(formula):
    assert verdicts(formula) == ["unread"]


def test_a_misfit_between_names_that_were_taken_for_one_refutes_nothing():
    model = r"z = W x, \quad C = \|z\|^2"
    claim = r"\frac{\partial C}{\partial x} = %s \frac{\partial C}{\partial z}"
    assert verdicts(model, claim % "W") == ["refuted"]
    assert verdicts(model, claim % "W^T", claim % "w") == ["proved", "unread"]


def test_an_index_note_declares_its_sizes_and_may_stand_in_a_subscript():
    model = r"X_{ij} = E_{\mathrm{word}_i, j}, \quad C = \sum_i \sum_j X_{ij}^2"
    claim = r"\frac{\partial C}{\partial E_{kj}} = %s \sum_i \delta_{k, \mathrm{word}_i} X_{ij}"
    note = "<!-- bpproof: index word[N] in 1..K -->\n<!-- bpproof: input E[K, D] -->"
    assert verdicts(model, claim % 2, claim % 3, before=note) == ["proved", "refuted"]
    assert verdicts(model, claim % 2) == ["unread", "unread"]
    assert verdicts(r"C = u^2", r"\frac{dC}{du} = 2u", before=note.split("\n")[0]) == ["proved"]


@pytest.mark.parametrize(
    ("model", "right", "wrong"),
    [
        (  # a bracket that only keeps superscripts apart
            r"A^l = \sigma(Z^l), \quad Z^l = A^{l-1} (W^l)^T",
            r"\frac{\partial Z^l_{ij}}{\partial A^{l-1}_{ik}} = W^l_{jk}",
            r"\frac{\partial Z^l_{ij}}{\partial A^{l-1}_{ik}} = 2 W^l_{jk}",
        ),
        (  # a function whose argument is called t
            r"\mathrm{cube}(t) = t^3, \quad \mathbf{h} = \mathrm{cube}(\mathbf{z})",
            r"\frac{\partial h_i}{\partial z_i} = 3 z_i^2",
            r"\frac{\partial h_i}{\partial z_i} = 3 z_i",
        ),
        (  # a light letter before a bold one
            r"\mathbf{h} = g \mathbf{z}, \quad C = \sum_i h_i",
            r"\frac{\partial C}{\partial g} = \sum_i z_i",
            r"\frac{\partial C}{\partial g} = \sum_i h_i",
        ),
        (  # a mean over an index
            r"u_j = \operatorname{mean}_i X_{ij}^2",
            r"\sum_i \frac{\partial u_j}{\partial X_{ij}} = 2 \operatorname{mean}_i X_{ij}",
            r"\sum_i \frac{\partial u_j}{\partial X_{ij}} = 2 \sum_i X_{ij}",
        ),
        (  # a vector that is stood upright beside a square matrix
            r"S = X W X^T, \quad C = \sum_i (\sum_j S_{ij})^2",
            r"\frac{\partial C}{\partial S} = 0 S + 2 (\sum_j S_{:,j})_{:,*}",
            r"\frac{\partial C}{\partial S} = 0 S + (\sum_j S_{:,j})_{:,*}",
        ),
    ],
)
def test_a_definition_is_read_as_its_author_means_it(model, right, wrong):
    assert verdicts(model, right, wrong) == ["proved", "refuted"]


def test_a_stated_width_may_differ_from_layer_to_layer():
    shapes = r"Let $W^l \in \mathbb{R}^{n_l \times n_{l-1}}$ and $b^l \in \mathbb{R}^{n_l}$."
    model = r"$$z^l = W^l a^{l-1} + b^l, \quad a^l = \sigma(z^l)$$"
    assert "W{l}[n{l}, n{l-1}]" in check_document("notes.md", f"{shapes}\n\n{model}").model
