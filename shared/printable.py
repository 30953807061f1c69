"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Control characters, which would steer a terminal, and a file name's bytes that are no text, as escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
