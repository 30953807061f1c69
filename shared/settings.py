"""Every setting, and where it is read from.

The first of these that has a setting wins: the command line, `READROOM_<NAME>` in the environment, a container's secret
of that name, the settings file.
"""

import os
import re
import socket
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, InitSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from shared.charting.tooth_names import ToothNumbering
from shared.destinations import AE_TITLE, Destination, DicomAddress, DicomDestination
from shared.errors import InputError
from shared.models.folder import Models
from shared.settings_file import describe_fault, read_settings_file

SECRETS = Path("/run/secrets/readroom")
IN_PROCESS_BROKER = "memory://"


class Caller(NamedTuple):
    """Who may connect. `*` is anyone; a host is a name, an address, or a network such as 10.1.0.0/16."""

    ae_title: str
    host: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Returns the caller that is written as AE_TITLE@HOST, or raises ValueError."""
        match = re.fullmatch(rf"({AE_TITLE})@(\*|[\w.-]+|[\da-fA-F:.]+(?:/\d+)?)", text)
        if not match:
            raise ValueError(f"{text!r} is not of the form AE_TITLE@HOST; either may be *")
        if re.search(r"[:/]|^[\d.]+$", match[2]):
            ip_network(match[2], strict=False)
        return cls(match[1].strip(), match[2])


def _listed(value: Any) -> Any:
    """Returns a text as the list of its comma-separated entries, which is how the environment gives a list."""
    return [entry.strip() for entry in value.split(",") if entry.strip()] if isinstance(value, str) else value


def _parsed(kind: type[Caller | DicomAddress]) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, kind) else kind.parse(str(value)))


Texts = Annotated[list[str], NoDecode, BeforeValidator(_listed)]


class SeriesRules(BaseModel):
    """What a site knows of its own protocols, as patterns with `*` and `?`. They overrule the built-in rules."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # These match the Series Description,
    never_read: Texts = []
    prefer: Texts = []
    head: Texts = []
    plain: Texts = []
    contrast: Texts = []
    # and these the Convolution Kernel.
    soft_kernels: Texts = []
    bone_kernels: Texts = []


class Settings(BaseSettings):
    """The settings of an installation."""

    model_config = SettingsConfigDict(
        env_prefix="READROOM_", env_ignore_empty=True, env_nested_delimiter="__", frozen=True
    )

    config: Path | None = None
    data_dir: Path = Path("readroom-data")
    broker_url: SecretStr = SecretStr(IN_PROCESS_BROKER)
    database_url: SecretStr | None = None
    store_url: SecretStr | None = None

    host: str = "127.0.0.1"
    http_port: int = Field(8080, ge=1, le=65535)
    dicom_port: int = Field(11112, ge=1, le=65535)
    listeners: int | None = Field(None, ge=1, le=64)
    probe_port: int | None = Field(None, ge=1, le=65535)
    ae_title: str = Field("READROOM", pattern=f"^{AE_TITLE}$")
    api_token: SecretStr | None = None
    https_cert_file: FilePath | None = None
    https_key_file: FilePath | None = None
    https_names: Texts = []
    behind_proxy: bool = False
    send_to: Annotated[list[DicomAddress], NoDecode] = Field(default_factory=list)
    destinations: list[Destination] = []
    silent: bool = False
    alert_within_days: float = Field(14, ge=0)
    public_url: HttpUrl | None = None

    allowed_callers: Annotated[list[Annotated[Caller, _parsed(Caller)]], NoDecode, BeforeValidator(_listed)] = []
    dicom_tls_cert_file: FilePath | None = None
    dicom_tls_key_file: FilePath | None = None
    dicom_tls_ca_file: FilePath | None = None
    character_sets: dict[str, str] = {}  # by calling AE title, for senders whose files name the wrong one
    fetch_from: Annotated[Annotated[DicomAddress, _parsed(DicomAddress)] | None, NoDecode] = None
    fetch_by: Literal["get", "move"] = "get"
    fetch_tls: bool = False
    watch: Annotated[list[Path], NoDecode, BeforeValidator(_listed)] = []
    watch_quiet_s: float = Field(3.0, gt=0)
    series: SeriesRules = SeriesRules()

    tooth_numbering: ToothNumbering = ToothNumbering.FDI

    model_dir: Path | None = None
    threads: int | None = Field(None, ge=1)

    quiet_s: float = Field(1.0, ge=0)
    hold_s: float = Field(30.0, ge=0)
    lease_s: float = Field(12.0, gt=0)
    keep_days: float | None = Field(None, ge=1)

    @classmethod
    def settings_customise_sources(cls, settings_cls: type[BaseSettings], *others: Any, **sources: Any) -> Any:
        """Returns the sources of settings for Pydantic, the one that wins first."""
        given = sources["init_settings"]
        path = given.init_kwargs.get("config") or os.environ.get("READROOM_CONFIG")
        in_file = InitSettingsSource(cls, read_settings_file(Path(path)) if path else {})
        return given, sources["env_settings"], sources["file_secret_settings"], in_file

    @model_validator(mode="after")
    def _whole_tls(self) -> Self:
        if self.https_key_file and not self.https_cert_file:
            raise ValueError("https_key_file needs https_cert_file")
        if not all(re.fullmatch(r"[\w*:-]{1,63}(\.[\w-]{1,63})*", name, re.ASCII) for name in self.https_names):
            raise ValueError("https_names takes host names and addresses, such as readroom.example or 10.1.0.5")
        if self.dicom_tls_key_file and not self.dicom_tls_cert_file:
            raise ValueError("dicom_tls_key_file needs dicom_tls_cert_file")
        if self.dicom_tls_ca_file and not (self.dicom_tls_cert_file or self.fetch_tls):
            raise ValueError("dicom_tls_ca_file needs dicom_tls_cert_file, without which the listener has no TLS")
        return self

    @model_validator(mode="after")
    def _distinct_destinations(self) -> Self:
        if len(self.all_destinations) < len(self.send_to) + len(self.destinations):
            raise ValueError("two destinations have the same name")
        return self

    @field_validator("character_sets")
    @classmethod
    def _known_character_sets(cls, names: dict[str, str]) -> dict[str, str]:
        for name in names.values():
            try:
                b" ".decode(name, "replace")
            except LookupError:
                raise ValueError(f"{name!r} is not an encoding such as cp1251, euc_kr or utf-8") from None
        return names

    @field_validator("send_to", mode="before")
    @classmethod
    def _addresses(cls, value: Any) -> list[DicomAddress]:
        entries = _listed(value) if isinstance(value, str | list) else [value]
        return list(dict.fromkeys(DicomAddress.parse(str(entry)) for entry in entries))

    @field_validator("model_dir")
    @classmethod
    def _existing(cls, folder: Path | None) -> Path | None:
        if folder and not folder.is_dir():
            raise ValueError(f"{folder} is not a folder")
        return folder

    @field_validator("broker_url", "database_url", "store_url")
    @classmethod
    def _known_scheme(cls, url: SecretStr | None, field: ValidationInfo) -> SecretStr | None:
        pattern, form = {
            "broker_url": (r"rediss?://.+|memory://", "redis://HOST:PORT/0"),
            "database_url": (r"postgresql(\+psycopg)?://.+|sqlite:///.+", "postgresql://USER:PASSWORD@HOST:PORT/NAME"),
            "store_url": (
                r"https?://[^/]+/[^/]+/?|file://.+|[^:]+",
                "http[s]://KEY:SECRET@HOST:PORT/BUCKET, or a folder",
            ),
        }[str(field.field_name)]
        if url and not re.fullmatch(pattern, url.get_secret_value()):
            raise ValueError(f"expected {form}")
        return url

    @property
    def all_destinations(self) -> dict[str, Destination]:
        """Returns the destinations by name. An entry of `send_to` is a DICOM one that is named after its address."""
        plain = [DicomDestination(name=str(address), address=address) for address in self.send_to]
        return {destination.name: destination for destination in (*plain, *self.destinations)}

    @property
    def on_loopback(self) -> bool:
        """Returns whether only this machine can connect."""
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def speaks_https(self) -> bool:
        """Returns whether the web server uses TLS: given a certificate, or when others reach it without a proxy."""
        return bool(self.https_cert_file) or not (self.on_loopback or self.behind_proxy)

    @property
    def site_url(self) -> str:
        """Returns the dashboard's address, for links. Without `public_url` it is taken to be on this machine."""
        if self.public_url:
            return str(self.public_url).rstrip("/")
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        host = next((name for name in self.https_names if "*" not in name), host)
        scheme = "https" if self.speaks_https else "http"
        if ":" in host:  # an IPv6 address
            host = f"[{host}]"
        return f"{scheme}://{host}:{self.http_port}"

    @property
    def embedded(self) -> bool:
        """Returns whether the queue is inside the worker's process, instead of in Redis."""
        return self.broker_url.get_secret_value() == IN_PROCESS_BROKER

    @property
    def database(self) -> str:
        """Returns the database's URL, by default that of an SQLite file in the data folder."""
        return self.database_url.get_secret_value() if self.database_url else f"sqlite:///{self.data_dir}/readroom.db"

    @property
    def store(self) -> str:
        """Returns the object store's URL or folder, by default a folder in the data folder."""
        return self.store_url.get_secret_value() if self.store_url else str(self.data_dir / "objects")

    @property
    def store_folder(self) -> Path | None:
        """Returns the object store's folder, or None if the store is an S3 server."""
        return None if self.store.startswith(("http://", "https://")) else Path(self.store.removeprefix("file://"))

    @property
    def given_token(self) -> str:
        """Returns the site's API token from the settings, or an empty text."""
        return self.api_token.get_secret_value().strip() if self.api_token else ""

    @property
    def token_file(self) -> Path:
        """Returns the file that holds the site's token if none is given."""
        return self.data_dir / "api-token"

    @property
    def models(self) -> Models:
        """Returns the installed models: those in `model_dir`, or else the shipped ones."""
        return Models(self.model_dir, self.threads)


def load_settings(**options: Any) -> Settings:
    """Returns the settings, or raises InputError with every fault in them.

    `options` come from the command line; None and empty ones are left to the environment.
    """
    given = {name: value for name, value in options.items() if value not in (None, [])}
    given["_secrets_dir"] = SECRETS if SECRETS.is_dir() else None
    try:
        return Settings(**given)
    except ValidationError as error:
        raise InputError("; ".join(describe_fault(fault, Settings) for fault in error.errors())) from None
    except SettingsError as error:
        raise InputError(f"A table in the environment must be given as JSON: {error}") from None
