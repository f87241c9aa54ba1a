"""A file for each format that a corpus can come in."""
