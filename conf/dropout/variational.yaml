# After Gal and Ghahramani (2016).
name: variational
output: {granularity: sequence}
recurrent: {granularity: sequence}
