"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Returns the text with escapes for control characters, which would steer a terminal, and for undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
