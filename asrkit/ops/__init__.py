"""The LSTMP recurrence and its back ends."""
