"""The site's own token, from the settings or a file in the data folder. Either may hold its hash instead."""

import os
import re

from shared.accounts.tokens import digest_of, new_secret
from shared.errors import InputError
from shared.settings import Settings

SEALED = re.compile(r"sha256:([0-9a-f]{64})")


def site_token_digest(settings: Settings) -> str:
    """If there is no token yet, one is made, and left readable for its owner to pick up."""
    if not _stored(settings):
        _write(settings, new_secret())
    stored = _stored(settings)
    return sealed[1] if (sealed := SEALED.fullmatch(stored)) else digest_of(stored)


def seal(settings: Settings) -> tuple[str, str]:
    """The token and what stands for it, which replaces it if it is in the file."""
    token = _stored(settings)
    if not token or SEALED.fullmatch(token):
        raise InputError("The site's token is already sealed." if token else "The site has no token yet.")
    sealed = f"sha256:{digest_of(token)}"
    if not settings.given_token:
        _write(settings, sealed)
    return token, sealed


def _stored(settings: Settings) -> str:
    if settings.given_token or not settings.token_file.exists():
        return settings.given_token or ""
    return settings.token_file.read_text("utf-8-sig").strip()


def _write(settings: Settings, line: str) -> None:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(settings.token_file, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(line + "\n")
