"""Derivatives in all their spellings, and what `dW` and an undefined delta mean."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from bpproof.documents import vocabulary as known
from bpproof.documents.outline import Definition, is_error_term
from bpproof.documents.sums import Summer
from bpproof.documents.tokens import Unread
from bpproof.documents.tree import Member, Node, base_of, name, product, stem_and_label
from bpproof.documents.values import ATOM, Jacobian, Value

TRANSPOSED = "each gradient transposed (numerator layout)"


class Differentiator(Summer):
    """Notes in `derivatives` the names in the top, and the variable, of each derivative that it meets."""

    beside_a_gradient = False

    @cached_property
    def derivatives(self) -> list[tuple[set[str], str]]:
        return []

    def _name(self, node: Node) -> Value:
        stem, label = stem_and_label(node.text)
        if self.setting.has(node.text) and node.text not in self.setting.gradients:
            return super()._name(node)
        if (
            is_error_term(node)
            and len(node.indices) == 2
            and not node.member
            and label is None
            and self._is_kronecker(node)
        ):
            return Value(f"kron({', '.join(node.indices)})")
        if named := self.setting.gradients.get(node.text):
            if bool(named.head.member) >= bool(node.member) or not is_error_term(node):
                return self._named(named, node, node.member or self.default_member)
        elif label is not None and (named := self.setting.gradients.get(stem)) and named.head.member:
            return self._named(named, node, Member("", label))
        if is_error_term(node):
            return self._error_term(node)
        if node.text.endswith("bar", 0, len(base_of(node.text))):
            plain = replace(node, text=node.text.replace("bar", "", 1))
            if self.located(plain):
                return self._gradient(Node("gradient", "d", (plain,)))
        return super()._name(node)

    prepare: Callable[[Node], Node] = staticmethod(lambda tree: tree)
    """Puts a formula of the document into the terms of the model in hand."""

    def _named(self, named: Definition, use: Node, member: Member | None) -> Value:
        return self(self.prepare(_instance(named, use, member)))

    def _is_kronecker(self, node: Node) -> bool:
        named = self.setting.gradients.get(node.text)
        if named is None:
            batched = any(len(q.unknowns) == 2 and key[0] in ("z", "Z") for key, q in self.setting.quantities.items())
            return not batched or not self.reading.takes("`delta` with two subscripts as the error term")
        return len(named.head.indices) != 2 or self.reading.takes("`delta` with two subscripts as Kronecker's")

    def _loss(self) -> Node:
        if self.setting.loss is None:
            raise Unread("no loss is defined", "C = ...")
        return self.setting.loss

    def _error_term(self, node: Node) -> Value:
        """The gradient in the weighted input of the same layer."""
        suffix, reading = node.text.removeprefix("delta"), self.reading
        if suffix and self.located(variable := replace(node, text=suffix.lstrip("_"))) and not suffix.isdigit():
            return self._gradient(Node("gradient", "d", (variable,)))
        if node.member is None and suffix == "_" + "".join(self.free[:1]):
            suffix = ""
        candidates = self._weighted_inputs()
        labels = [label for each in candidates if (label := stem_and_label(each)[1]) is not None]
        if suffix.isdigit() and labels and self.setting.last_error == max(labels) + 1:
            suffix = str(int(suffix) - 1)
        stems = dict.fromkeys(base_of(each) for each in candidates)
        found = [each for stem in stems if self.located(each := replace(node, text=stem + suffix))]
        found = [
            each
            for each in found
            if each.text in candidates
            or stem_and_label(each.text)[0] in candidates
            or stem_and_label(each.text)[0] in stems
        ]
        if not found:
            raise Unread(f"`{node.text}` is not defined", f"{node.text} = d({self._loss().text}, ...)")
        variable = found[0]
        if base_of(variable.text) not in ("z", "Z", "net", "b") and found[1:]:
            reading.doubt = f"`{node.text}` is not defined"
        outputs = [
            each
            for each, reads in self.setting.reads.items()
            if reads & {variable.text} and len(reads - self.setting.abstract.keys()) == 1
        ]
        if outputs and reading.takes("`delta` as the gradient in the activation", convention=True):
            variable = replace(variable, text=outputs[0])
        reading.notes[f"`{node.text}` as the gradient of `{self._loss().text}` in `{variable.text}`"] = None
        value = self._gradient(Node("gradient", "d", (variable,)))
        negated = reading.takes("`delta` as minus the gradient", convention=True)
        return value.spelled(f"(-{value.within(ATOM)})") if negated else value

    def _weighted_inputs(self) -> list[str]:
        """What is linear in weights; where that has no name, the bias, which has the same gradient."""
        bodies = self.setting.bodies
        linear = [
            each
            for each, body in bodies.items()
            if body.bare.kind in ("add", "mul", "sum") and base_of(each) not in known.LOSSES
            and any(base_of(read) in known.WEIGHTS for read in self.setting.reads[each])
        ]  # fmt: skip
        usual = [text for text, _ in self.setting.quantities if base_of(text) in ("z", "Z", "net")]
        biases = [text for text, family in self.setting.quantities if base_of(text) == "b" and (family or text != "b")]
        return usual or linear or biases

    def _gradient(self, node: Node) -> Value:
        inner = node.args[0]
        if inner.kind in ("T", "pow"):
            return self(inner.with_args(node.with_args(inner.args[0]), *inner.args[1:]))
        if inner.kind != "name":
            raise Unread("a gradient does not say what it is taken in")
        if node.text == "d" and self.setting.quantities.get(("d", False)) and not self.setting.size(name("d")):
            self.reading.doubt = "`d` is also a quantity"
        if node.text == "d" and self.setting.size(name("d")) and not self.located(inner):
            return self(product(name("d"), inner))
        named = self.setting.gradients.get(f"d {inner.text}")
        if named and bool(named.head.member) == bool(inner.member):
            return self._named(named, inner, inner.member)
        loss = self._loss()
        if inner.text == loss.text and node.text == "∇":
            variable = next(
                (
                    each
                    for each in self.setting.bodies.get(loss.text, loss).all("name")
                    if each.text in self.setting.reads
                ),
                None,
            )
            if variable is None:
                raise Unread("a gradient does not say what it is taken in")
            self.reading.doubt = "a gradient does not say what it is taken in"
            return self._derivative(Node("derivative", "∇", (inner, replace(variable, indices=()))))
        if not is_error_term(inner) and node.text == "d" and f"d{inner.text}" not in self.reading.notes:
            self.reading.notes.setdefault(f"`d` before a name as the gradient of `{loss.text}`")
        value = self._derivative(Node("derivative", "∇", (loss, inner)))
        batch = self.setting.batch
        if (
            batch
            and base_of(inner.text) not in known.WEIGHTS | known.BIASES
            and self.reading.takes(
                f"the gradients of activations as those of the summed loss, `{batch.text}` times the mean's", True
            )
        ):
            return self.algebra.entrywise(self(batch), "*", value)
        return value

    def _derivative(self, node: Node) -> Value:
        top, bottom = node.args[0].bare, node.args[1].bare
        setting, reading = self.setting, self.reading
        if bottom.kind == "T":
            reading.loose = True
            return self._derivative(node.with_args(top, bottom.args[0])).transposed
        if (
            top.kind == "name"
            and not setting.has(top.text)
            and (top.text in (*setting.functions, *setting.abstract, *known.FUNCTIONS.values()))
        ) and setting.abstract.get(top.text, ("function",))[0] == "function":
            return self(Node("call", top.text, (bottom,), member=top.member, primes=1))
        if bottom.kind != "name":
            raise Unread("it differentiates in an expression, which needs a name of its own")
        outer, self.names = self.names, set()
        u = self(top)
        above, self.names = self.names, set()
        v = self(bottom)
        variable, self.names = min(self.names, default=""), outer | above | self.names
        if not variable or not v.text.startswith(variable):
            raise Unread(f"cannot differentiate in `{bottom.text}`")
        self.derivatives.append((above, variable))
        word = "partial" if node.text == "direct" or self._is_direct(top, variable) else "d"
        text = f"{word}({u.text}, {v.text})"
        if not u.rank:
            gradient = v.spelled(text)
            return gradient.transposed if v.rank and reading.takes(TRANSPOSED, convention=True) else gradient
        reading.loose = True
        return self._jacobian(word, u, v) if v.rank else u.spelled(text)

    def _is_direct(self, top: Node, variable: str) -> bool:
        """Where the variable also reaches the top by other paths, a sum over paths means the direct one alone."""
        reads = self.setting.reads.get(top.text, set()) if top.kind == "name" else set()
        if variable not in reads or not any(variable in self.setting.cone(each) for each in reads - {variable}):
            return False
        is_loss = self.setting.loss is not None and top.text == self.setting.loss.text
        return not (is_loss and not self.beside_a_gradient) and self.reading.takes(
            "a derivative as the direct one, with the other names in the definition held fixed"
        )

    def _jacobian(self, word: str, u: Value, v: Value) -> Value:
        whole = Value(f"{word}({u.text}, {v.text})", u.axes + v.axes, jacobian=Jacobian(word, u, v))
        if self.setting.sizes.same(u.axes, v.axes) and self.reading.takes("a Jacobian as its diagonal"):
            if u.rank == 1:
                return v.spelled(f"diag({whole.text})")
            self.reading.doubt = "a derivative of a matrix in a matrix has no agreed layout"
            return v.spelled(f"d(sum({u.text}), {v.text})")
        if whole.rank > 2:
            self.reading.doubt = "a derivative of a tensor in a matrix has no agreed layout"
            return whole
        return whole.transposed if self.reading.takes("a Jacobian in denominator layout") else whole


def _instance(named: Definition, use: Node, member: Member | None) -> Node:
    """The derivative that a name stands for, at the member and indices of one use."""
    body = named.body or named.head
    derivative, own = body.unsigned, named.head.member

    def moved(node: Node) -> Node | None:
        if node.kind != "name" or not (own and member and node.member and node.member.letter == own.letter):
            return None
        return replace(node, member=member.shifted(node.member.offset - own.offset))

    top, variable = (arg.rewritten(moved) for arg in derivative.args)
    result = replace(derivative, args=(top, replace(variable, indices=use.indices)))
    return Node("group", args=(Node("neg", args=(result,)),)) if body.bare.kind == "neg" else result
