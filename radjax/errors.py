"""The errors that radjax raises on purpose. The command prints them as one line."""


class RadjaxError(Exception):
    """A failure whose message names its place, its cause and the remedy."""


class InputError(RadjaxError, ValueError):
    """A file, setting or model that cannot be used as given."""


class SamplingError(RadjaxError, RuntimeError):
    """A run that could not reach a trustworthy answer."""
