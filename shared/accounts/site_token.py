"""The site's own token, from the settings or a file in the data folder. Either may hold its hash instead."""

import os
import re

from shared.accounts.tokens import digest_of, new_secret
from shared.errors import InputError
from shared.settings import Settings

SEALED = re.compile(r"sha256:([0-9a-f]{64})")


def site_token_digest(settings: Settings) -> str:
    """Returns the SHA-256 of the site's token. If there is none yet, one is made and left in the token file."""
    if not _stored(settings):
        _write(settings, new_secret())
    stored = _stored(settings)
    sealed = SEALED.fullmatch(stored)
    return sealed[1] if sealed else digest_of(stored)


def seal(settings: Settings) -> tuple[str, str]:
    """Returns the site's token and its hashed form. If the token is in the file, the hashed form replaces it there."""
    token = _stored(settings)
    if not token:
        raise InputError("The site has no token yet.")
    if SEALED.fullmatch(token):
        raise InputError("The site's token is already sealed.")
    sealed = f"sha256:{digest_of(token)}"
    if not settings.given_token:
        _write(settings, sealed)
    return token, sealed


def _stored(settings: Settings) -> str:
    """Returns the token or its hashed form, or "" if there is neither."""
    if settings.given_token:
        return settings.given_token
    if not settings.token_file.exists():
        return ""
    return settings.token_file.read_text("utf-8-sig").strip()


def _write(settings: Settings, line: str) -> None:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(settings.token_file, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(line + "\n")
