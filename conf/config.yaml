# Every key and its default is in asrkit/config/schema.py; the files here state only what differs.
defaults:
  - asrkit_schema
  - dropout: auto
  - model: blstmp
  - tokenizer: char
  - augment: default
  - optim: muon
  - lm: ngram
  - decoder: beam
  - recipe: demo
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
  help:
    app_name: asrkit.train
    template: |-
      Prepare a corpus, train a model, decode and report. Repeating a command resumes it.

        python -m asrkit.train recipe=an4 dropout=combined
        python -m asrkit.train recipe=custom data.train=PATH
        python -m asrkit.train -m recipe=an4 dropout=none,combined seed=1,2,3

      Groups (group=option):

      $APP_CONFIG_GROUPS
      Keys (key=value); null is chosen to fit the data:

      $CONFIG
      --select KEY, with -m, shows each arm at its best value of KEY on dev.
      --config-dir DIR adds your own recipes; --hydra-help lists Hydra's other flags.
