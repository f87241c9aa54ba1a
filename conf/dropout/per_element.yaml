# He (2019).
name: per_element
output: {granularity: element}
