"""Non-fatal messages for users, each with a machine-readable code."""

from typing import Self

UNSPECIFIED = "unspecified"
"""The code of a notice that was stored as plain text."""


class Notice(str):
    """A note or warning. Its string value is the sentence; programs test `code`, never the text.

    Equality and hashing are those of the text.
    """

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        notice = super().__new__(cls, text)
        notice.code = code
        return notice

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.code, str(self))

    def with_prefix(self, prefix: str) -> "Notice":
        """Return a notice with the same code, and `prefix` before the text."""
        return Notice(self.code, prefix + self)
