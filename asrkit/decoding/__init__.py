"""From a model's outputs to words."""
