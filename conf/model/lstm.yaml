# @package _global_
# A baseline on torch's own layer, with about as many parameters as blstmp. It has no gate dropout.
defaults:
  - override /dropout: per_element
model:
  name: lstm
  cell: lstm
