# @package _global_
data:
  corpus: an4
