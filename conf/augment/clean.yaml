# Two views of each utterance, differently masked and warped, that are trained to agree.
defaults: [speed, specaugment, _self_]
name: clean
time_masks: 2
time_width: 14
consistency: 0.2
color: 0.25
