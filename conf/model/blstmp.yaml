# Bidirectional LSTMP layers in residual blocks, sized to fit the data.
name: blstmp
