"""The one error that commands show without a traceback."""


class HorocastError(Exception):
    """Something that the user can put right. The message says what, and how."""
