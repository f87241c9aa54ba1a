# The best of He (2019).
name: combined
gates: {granularity: frame}
output: {granularity: element}
