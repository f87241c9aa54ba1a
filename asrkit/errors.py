"""The one exception that users are meant to see."""


class UserError(ValueError):
    """A fault that the user can mend. The message names the place, the cause and the cure."""
