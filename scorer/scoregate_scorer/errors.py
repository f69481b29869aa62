"""The exceptions with which a check reports that it has no score."""


class CheckError(Exception):
    """The check could not be scored. The message goes into the decision, so it quotes no input."""


class RemoteError(CheckError):
    """A remote call failed."""


class NotApplicableError(Exception):
    """The check does not apply to this answer and is skipped. The message gives the reason."""


class WouldBlockError(Exception):
    """A check has to wait for a child process, but the caller has forbidden blocking.

    This is not a result. The caller scores the event again, in a thread.
    """
