"""Networks and claims: as written (SymPy), and checked and spelled out entry by entry (terms)."""
