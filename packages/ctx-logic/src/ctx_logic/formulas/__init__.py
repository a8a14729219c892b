"""First-order formulas: their syntax, their text, and their compilation to torch."""
