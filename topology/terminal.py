"""Showing other people's text."""


def printable(text: str) -> str:
    """An author's escape sequences would otherwise drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
