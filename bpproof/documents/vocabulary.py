"""The spellings that authors use. A new spelling of something known is an entry here."""

from __future__ import annotations

import unicodedata


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _table(rows: dict[str, str]) -> dict[str, str]:
    return {spelling: meaning for meaning, spellings in rows.items() for spelling in spellings.split()}


_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
LETTERS = {
    spelling: name
    for small in _GREEK.split()
    for name, case in ((small, "SMALL"), (small.title(), "CAPITAL"))
    for spelling in (
        f"\\{name}",
        f"\\var{name}",
        unicodedata.lookup(f"GREEK {case} LETTER {small.replace('lambda', 'lamda')}"),
    )
} | {"\\ell": "ell", "ℓ": "ell", "ϵ": "epsilon", "ϕ": "phi", "\\triangle": "Delta", "\\vartriangle": "Delta"}

SIGNS = _table({
    "=": r"\eq ＝", "≡": r"\equiv \triangleq \doteq \coloneqq \defeq :=", "≈": r"\approx \simeq \thickapprox \cong",
    "←": r"\leftarrow \gets \longleftarrow \Leftarrow \mapsto += -=",
    "≠": r"\ne \neq !=", "≤": r"\le \leq \leqslant <=",
    "≥": r"\ge \geq \geqslant >=", "<": r"\lt &lt;", ">": r"\gt &gt;", "∈": r"\in \ni",
    "∼": r"\sim \propto",
    "⇒": r"\Rightarrow \implies \Longrightarrow \rightarrow \to \longrightarrow \iff \Leftrightarrow \therefore →",
    "-": "− –", "·": r"\cdot \cdotp \bullet \centerdot ⋅ • @", "×": r"\times", "*": r"\ast \star \* ∗",
    "⊙": r"\odot \circ \bigodot .* ∘", "⊗": r"\otimes", "/": r"\div \oslash", "'": r"\prime ′ ’",
    "∂": r"\partial \part", "∇": r"\nabla \triangledown \bigtriangledown", "∑": r"\sum", "∏": r"\prod",
    "⊤": r"\top \intercal \transpose", "…": r"\dots \hdots \ldots \cdots \dotsc \dotsb \vdots \ddots ... ⋯",
    "‖": r"\| \Vert \lVert \rVert || ∥", "|": r"\vert \lvert \rvert \mid", "(": r"\lparen （", ")": r"\rparen ）",
    "[": r"\lbrack", "]": r"\rbrack", r"\{": r"\lbrace", r"\}": r"\rbrace", "⟨": r"\langle", "⟩": r"\rangle",
    r"\\": r"\newline \cr \\*", r"\quad": r"\qquad \hfill", r"\frac": r"\dfrac \tfrac \cfrac \nicefrac \sfrac",
    ",": "，", ".": "。", "_": r"\_", "&": "&amp;", "∀": r"\forall", "ℝ": r"\R \Reals \reals \RR \Re",
})  # fmt: skip

NOISE = _words(
    r"""\left \right \middle \big \Big \bigg \Bigg \bigl \bigr \Bigl \Bigr \biggl \biggr \Biggl \Biggr \bigm \, \; \: \!
    \> ~ \displaystyle \textstyle \scriptstyle \limits \nolimits \nonumber \notag \large \Large \LARGE \huge
    \Huge \small
    \normalsize \footnotesize \rm \bf \it \cal \sf \space \thinspace \enspace \hline \strut
    \allowbreak \qedhere $ \mathstrut"""
)
DROPPED = _words(r"\label \tag \hspace \vspace \phantom \hphantom \vphantom \color \textcolor \colorbox \eqref \ref")
"""These vanish with their first argument."""
WRAPPERS = _words(
    r"\boxed \framebox \fbox \ensuremath \smash \mathclap \mathrel \mathbin \mathop \substack \cancel"
    r" \underline \lefteqn"
)
BOLD = _words(r"\mathbf \boldsymbol \bm \pmb \vec \textbf \bold \mathbfit \overrightarrow \vb")
FONTS = _words(r"\mathcal \mathscr \mathfrak \mathbb \mathds \mathbbm")
UPRIGHT = _words(r"\mathrm \operatorname \mathit \mathsf \mathtt")
TEXT = _words(r"\text \textrm \textit \mbox \textsf \texttt \textnormal \hbox \intertext \shortintertext \emph")
ACCENTS = _table(
    {"hat": "\\hat \\widehat \u0302", "bar": "\\bar \\overline \u0304", "tilde": "\\tilde \\widetilde \u0303"}
)
CONNECTIVES = _words("and for where if when with since so then or otherwise else by as thus hence because is all let")

PACKAGE_MACROS = r"""
\def\pdv#1#2{\frac{\partial #1}{\partial #2}} \def\dv#1#2{\frac{d #1}{d #2}} \def\diffp#1#2{\pdv{#1}{#2}}
\def\norm#1{\|#1\|} \def\abs#1{|#1|} \def\dd{\mathrm{d}} \def\T{\top} \def\grad{\nabla}
"""
"""Commands of common packages, which a document may define otherwise."""

FUNCTIONS = _table({
    "log": "log ln", "exp": "exp", "tanh": "tanh", "sin": "sin", "cos": "cos", "erf": "erf", "relu": "relu",
    "sigmoid": "sigmoid sigm logistic expit", "softmax": "softmax", "softplus": "softplus", "max": "max", "min": "min",
    "diag": "diag", "trace": "tr trace", "det": "det", "sum": "sum", "mean": "mean", "abs": "abs", "sqrt": "sqrt",
    "sign": "sign sgn", "sech": "sech", "cosh": "cosh", "sinh": "sinh", "prod": "prod", "rowsum": "rowsum",
    "colsum": "colsum",
})  # fmt: skip
"""By lower-case spelling."""
WORDS = _words(
    "net out target loss cost input output error bias Loss Cost Error Net Out MSE var Var pred act label ones zeros"
)
"""Runs of letters that are one name, even where the document never defines them."""

INDEX_LETTERS = _words("i j k")
MEMBER_LETTERS = _words("l ell t tau L T")
"""As a subscript, these count layers or steps rather than entries."""
COUNTERS = MEMBER_LETTERS | _words("i j k m n r s p N K M")
"""As a superscript, these count layers, steps or examples."""
SIZE_LETTERS = _words("m n N M B D K T d")
SCALARS = _words("eta lambda epsilon alpha tau rho pi") | SIZE_LETTERS - _words("B D K M")
WEIGHTS = _words("w W theta Theta U V omega Omega")
BIASES = _words("b c beta gamma mu bias")
LOSSES = _words("L J C E ell loss Loss cost Cost Error MSE")
ACTIVATIONS = _words("sigma f g phi psi h")
UPDATED = _words("+ new next updated")

ACTIVATION_WORDS = {"sigmoid": r"sigmoid|logistic", "tanh": r"tanh|hyperbolic tangent", "relu": r"relu|rectifi"}
ANY_ACTIVATION = r"\b(any|arbitrary|generic|some)\s+(\w+\s+){0,2}(activation|smooth|differentiable|nonlinearity)"
ONE_HOT = r"one[- ]?hot|1-of-|sums? (up )?to (one|1)|probability (distribution|vector)|独热"
IMPLIED_SUMS = r"einstein|summation convention|repeated ind|implied sum|implicit sum"
TENSOR_WORDS = r"matri(x|ces|z)|vector|矩阵|向量|행렬|行列"
OTHERS = r"(some|other) (sources|authors|texts|books|people)|有些资料"
"""Prose that reports someone else's convention."""
SUPPOSING = r"\b(if|when|whenever|case|at|unless|until)\W*$|[当若]\s*$"
