"""The only code that knows the files of runs, models and exports, and their versions."""
