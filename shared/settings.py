"""Every setting. Each is read from `READROOM_<NAME>` in the environment, or from a container's secret of that name."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from shared.errors import InputError
from shared.models.folder import Models

SECRETS = Path("/run/secrets/readroom")
IN_PROCESS_BROKER = "memory://"
AE_TITLE = r"[ -\[\]-~]{1,16}"


class DicomAddress(NamedTuple):
    ae_title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(rf"({AE_TITLE})@\[?([^\s@\[\]]+)\]?:(\d{{1,5}})", text.strip())
        if not match or not 0 < int(match[3]) < 65536:
            raise ValueError(f"{text!r} is not of the form AE_TITLE@HOST:PORT")
        return cls(match[1], match[2], int(match[3]))

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="READROOM_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("readroom-data")
    broker_url: SecretStr = SecretStr(IN_PROCESS_BROKER)
    database_url: SecretStr | None = None
    store_url: SecretStr | None = None

    host: str = "127.0.0.1"
    http_port: int = Field(8080, ge=1, le=65535)
    dicom_port: int = Field(11112, ge=1, le=65535)
    ae_title: str = Field("READROOM", pattern=f"^{AE_TITLE}$")
    api_token: SecretStr | None = None
    send_to: Annotated[list[DicomAddress], NoDecode] = Field(default_factory=list)

    model_dir: Path | None = None
    threads: int | None = Field(None, ge=1)

    quiet_s: float = Field(1.0, ge=0)
    hold_s: float = Field(30.0, ge=0)
    lease_s: float = Field(12.0, gt=0)

    @field_validator("send_to", mode="before")
    @classmethod
    def _addresses(cls, value: Any) -> list[DicomAddress]:
        entries = value.split(",") if isinstance(value, str) else value
        return list(dict.fromkeys(DicomAddress.parse(str(entry)) for entry in entries))

    @field_validator("model_dir")
    @classmethod
    def _existing(cls, folder: Path | None) -> Path | None:
        if folder and not folder.is_dir():
            raise ValueError(f"{folder} is not a folder")
        return folder

    @field_validator("broker_url", "database_url", "store_url")
    @classmethod
    def _known_scheme(cls, url: SecretStr | None, field: Any) -> SecretStr | None:
        pattern, form = {
            "broker_url": (r"rediss?://.+|memory://", "redis://HOST:PORT/0"),
            "database_url": (r"postgresql(\+psycopg)?://.+|sqlite:///.+", "postgresql://USER:PASSWORD@HOST:PORT/NAME"),
            "store_url": (
                r"https?://[^/]+/[^/]+/?|file://.+|[^:]+",
                "http[s]://KEY:SECRET@HOST:PORT/BUCKET, or a folder",
            ),
        }[field.field_name]
        if url and not re.fullmatch(pattern, url.get_secret_value()):
            raise ValueError(f"expected {form}")
        return url

    @property
    def embedded(self) -> bool:
        return self.broker_url.get_secret_value() == IN_PROCESS_BROKER

    @property
    def database(self) -> str:
        return self.database_url.get_secret_value() if self.database_url else f"sqlite:///{self.data_dir}/readroom.db"

    @property
    def store(self) -> str:
        return self.store_url.get_secret_value() if self.store_url else str(self.data_dir / "objects")

    @property
    def models(self) -> Models:
        return Models(self.model_dir, self.threads)


def load_settings(**options: Any) -> Settings:
    """`options` come from the command line; None and empty ones are left to the environment."""
    given = {name: value for name, value in options.items() if value not in (None, [])}
    try:
        return Settings(_secrets_dir=SECRETS if SECRETS.is_dir() else None, **given)
    except ValidationError as error:
        faults = [f"READROOM_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()]
        raise InputError("; ".join(faults).replace("Value error, ", "")) from None
