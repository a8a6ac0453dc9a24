"""The error and the warning that users see."""


class InputError(ValueError):
    """Data, labels, a parameter or a file that cannot be used. The message names the cause and the fix."""


class DataWarning(UserWarning):
    """The result stands, but something in the data deserves a look."""
