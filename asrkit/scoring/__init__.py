"""Error rates, and whether their differences are real."""
