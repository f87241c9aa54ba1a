# As in Kaldi's fast-lstmp-layer: the input and forget gates never go together.
name: kaldi
gates: {granularity: frame, coupled: true}
