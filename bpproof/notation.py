"""The words of the `.bp` language for Python, where SymPy has none. Each builds a SymPy expression.

A reduction takes its body first, as `sympy.Sum` does: `sum_over(T)`, `sum_over(x[k], k)`, `sum_over(x[k], k, 1, n)`.
"""

from bpproof.model import functions, nodes

d = nodes.D
partial = nodes.Partial
stop = nodes.Stop

sigmoid = functions.sigmoid
softplus = functions.softplus
relu = functions.relu
softmax = nodes.Softmax
maximum = nodes.Maximum
minimum = nodes.Minimum
where = nodes.Where
kron = nodes.Kron

# SymPy's own sums and products have no `[...]`, `@` or `.T`, so these three are also words.
entry = nodes.Entry
matmul = nodes.MatMul
transpose = nodes.Transpose
outer = nodes.Outer
diag = nodes.Diag
inv = nodes.Inverse
det = nodes.Det
trace = nodes.Trace
eye = nodes.Eye

sum_over = nodes.SumOver
mean_over = nodes.MeanOver
max_over = nodes.MaxOver
min_over = nodes.MinOver
prod_over = nodes.ProductOver
