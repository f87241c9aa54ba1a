# per_frame, or per_element for a layer that has no gate dropout.
name: auto
gates: {granularity: frame}
