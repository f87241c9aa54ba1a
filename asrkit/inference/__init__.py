"""From a saved model and audio to timed words: engines, streams, long audio, alignment and export."""
