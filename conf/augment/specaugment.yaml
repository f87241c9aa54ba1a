name: specaugment
frequency_masks: 2
time_masks: 1
