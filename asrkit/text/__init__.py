"""Reading and normalising users' text."""
