"""A note tells the user of something that may bear on a result."""

from typing import Self


class Note(str):
    """A sentence, with a `code` for programs to test. The sentence may be reworded, and the code stays."""

    code: str

    def __new__(cls, code: str, sentence: str) -> Self:
        note = super().__new__(cls, sentence)
        note.code = code
        return note

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.code, str(self))

    def about(self, subject: str) -> "Note":
        """Return the same note, opened by the file or the arm that it is about."""
        return Note(self.code, f"{subject}: {self}")


def code_of(note: str) -> str:
    """Return a note's code. One that an earlier release stored has none."""
    return note.code if isinstance(note, Note) else ""
