"""Refusals. Each message is shown to the user, so it names the cause and never holds a secret."""


class Refusal(Exception):
    """An expected reason not to do what was asked."""


class Malformed(Refusal):
    """The input cannot be parsed."""


class Invalid(Refusal):
    """The input parses, but a value in it is not allowed."""


class NotFound(Refusal):
    """Nothing has that id."""


class Conflict(Refusal):
    """The request does not fit the current state."""


class Unavailable(Refusal):
    """The service cannot do it now; the same request may succeed later."""


class RemoteUnreadable(Refusal):
    """A Git remote could not be read."""


class StartupError(Refusal):
    """The settings, the machine or the database do not allow a command to run."""
