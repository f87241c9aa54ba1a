# Two views of each utterance, each in its own surroundings. Those regularise enough to end without masks.
defaults: [clean, world, _self_]
name: default
unmasked: 0.3
