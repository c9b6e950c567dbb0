"""How a table model's answers are checked against the truth, and what is kept of that."""
