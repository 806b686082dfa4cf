"""The search for a counterexample or a witness. It is not trusted: `evaluate` certifies what it finds."""
