"""Exception types. Each message names the cause and, where possible, the correction."""


class InputError(ValueError):
    """An invalid argument or data set."""


class FileError(InputError):
    """A file that cannot be read or written."""


class TooLargeError(InputError):
    """A request that exceeds a size limit or the available memory."""


class NotPositiveDefiniteError(InputError):
    """A matrix that has no Cholesky factor."""


class DisplayError(RuntimeError):
    """A window that cannot be opened on this machine."""
