# One view of each utterance: half the time of the default for each epoch.
defaults: [speed, specaugment, world, _self_]
name: light
unmasked: 0.3
