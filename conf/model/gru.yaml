# A baseline on torch's own layer, with about as many parameters as blstmp. It has no gate dropout.
name: gru
cell: gru
