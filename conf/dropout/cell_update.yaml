# After Semeniuta et al. (2016).
name: cell_update
gates: {granularity: element, which: i}
