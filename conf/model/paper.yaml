# The network of He (2019).
name: paper
frontend: splice
bidirectional: false
residual: false
layers: 3
cell_dim: 1024
output_dim: 512
recurrent_dim: 256
delays: [1, 2, 3]
