"""Corpora, manifests, the feature cache and batches."""
