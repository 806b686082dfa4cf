"""The only code that can prove an identity. docs/kernel.md is the guide to auditing it.

Both sides are brought to a normal form, a polynomial in atoms, by rules that keep the value almost everywhere.
A difference that becomes 0 is proved. One that does not means nothing.

**The invariant.** A monomial is 0 where one of its *protective* guards fails: a bracket on integers, or a sign test
that comes from a `where` around something partial. Where they all hold and the claim is defined, every other atom
of that monomial is defined. So `x / x` cancels inside a monomial, and never across a guard.
"""
