defaults: [speed, specaugment, _self_]
name: default
