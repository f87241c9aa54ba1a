"""What the server's operator chooses, and the limits that are fixed."""

from dataclasses import dataclass, field

MAX_MESSAGE_BYTES = 1 << 20
MAX_UNREAD_BYTES = 1 << 20  # of replies, beyond what the operating system holds
MAX_ALTERNATIVES = 100
HANDSHAKE_SECONDS = 5  # to open a connection, or to close one


@dataclass(frozen=True)
class ServerOptions:
    host: str = "127.0.0.1"
    port: int = 2700  # Vosk's
    rate: int = 8000  # Vosk's, which Asterisk's module relies on
    origins: list[str] = field(default_factory=list)
    max_streams: int = 200
    idle_seconds: float = 60.0
    loose_phrases: bool = False
