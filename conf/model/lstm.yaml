# A baseline on torch's own layer, with about as many parameters as blstmp.
name: lstm
cell: lstm
