# `run` is the schema, filled in with the finished run's own settings.
defaults:
  - run
  - lm: null
  - decoder: null
  - _self_
