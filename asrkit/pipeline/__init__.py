"""A run from end to end, with a file for each stage."""
