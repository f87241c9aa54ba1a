# Forward layers and stored normalisation statistics. Looks 260 ms ahead.
name: streaming
bidirectional: false
normalization: global
lookahead: 7
