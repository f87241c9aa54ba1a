# @package _global_
# Give data.train, and data.dev and data.test if you have them.
data:
  corpus: null
