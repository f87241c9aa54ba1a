"""Reading and resampling audio, and its fbank features."""
