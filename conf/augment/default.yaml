# Two views of each utterance, each in its own surroundings.
defaults: [clean, world, _self_]
name: default
unmasked: 0.3
