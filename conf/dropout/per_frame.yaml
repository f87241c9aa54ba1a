# He (2019); location 4 of Cheng et al. (2017).
name: per_frame
gates: {granularity: frame}
