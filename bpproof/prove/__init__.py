"""The search for a proof. It is not trusted: it only chooses among the kernel's moves."""
