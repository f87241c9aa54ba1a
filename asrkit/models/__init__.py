"""Layers, dropout and the acoustic model."""
