# Every key starts unset, so that what the user sets can be laid over the model's own settings.
defaults:
  - asrkit_decode_keys
  - lm: null
  - decoder: null
  - _self_
