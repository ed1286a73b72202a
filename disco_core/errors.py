class DiscoError(Exception):
    """A problem that the user can fix. The message names the cause, and commands print it without a traceback."""


class UnmeasurableImage(DiscoError):
    """The fault of one image, and not of the model that measures it.

    A command that scores a folder lists that image, and goes on with the others.
    """


class DownloadFailed(DiscoError):
    """A model could not be fetched: it is gated or absent, or there is no network."""
