"""A WebSocket server that speaks Vosk's protocol."""
