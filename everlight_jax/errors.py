"""Errors that users can act on. A message is one line: the file, the cause and the remedy."""


class EverLightError(Exception):
    """An input, a file or the machine failed. The command line exits with status 1."""


class UsageError(EverLightError, ValueError):
    """The call itself was wrong. The command line exits with status 2."""
