name: rmsprop
lr: 0.001
