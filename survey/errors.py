"""Failures that a user can act on. The command line prints them without a traceback."""


class SurveyError(Exception):
    """The job cannot be done; the message names the cause and the next step."""


class UnreadableFileError(SurveyError):
    """A file is empty, cut off, or not what it should be."""


class TooLargeError(SurveyError):
    """An input is past a stated limit."""
