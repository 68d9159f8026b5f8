"""The errors that gmat raises. gdeep exports the same classes, so one ``except`` serves both."""


class GdeepError(Exception):
    """The base of every error that names a cause which the user can mend."""


class InputError(GdeepError, ValueError):
    """Data, a shape, a setting or a formula that cannot be used."""


class BackendError(GdeepError, RuntimeError):
    """The chosen backend cannot run here, or has run out of memory."""
