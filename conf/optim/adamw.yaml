name: adamw
lr: 0.002
