"""Where results and alerts go, as the settings describe it."""

import re
import ssl
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    Tag,
    field_validator,
    model_validator,
)

from shared.exams import ExamName

AE_TITLE = r"[ -\[\]-~]{1,16}"
SHORTEST_SECRET = 16

Output = Literal["overview", "segmentation", "measurements", "pdf", "slices"]
OUTPUTS: tuple[Output, ...] = get_args(Output)
DEFAULT_OUTPUTS: tuple[Output, ...] = ("overview", "segmentation", "measurements", "slices")
SLICES = "slices"  # the one output that is a series of many images


def file_of(output: str) -> str:
    """Returns the name of the file that holds this output: a DICOM object, or a zip of them."""
    return f"{output}.zip" if output == SLICES else f"{output}.dcm"


class DicomAddress(NamedTuple):
    """The AE title, host and port of a DICOM peer."""

    ae_title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Returns the address that is written as AE_TITLE@HOST:PORT, or raises ValueError."""
        match = re.fullmatch(rf"({AE_TITLE})@\[?([^\s@\[\]]+)\]?:(\d{{1,5}})", text.strip())
        if not match or not 0 < int(match[3]) < 65536:
            raise ValueError(f"{text!r} is not of the form AE_TITLE@HOST:PORT")
        return cls(match[1], match[2], int(match[3]))

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


class Peer(BaseModel):
    """The settings that every destination has: its name, its time limit, and its files for TLS."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(min_length=1)  # waiting deliveries are filed under it, so an address can be corrected
    timeout_s: float = Field(default=30, gt=0, le=120)
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None

    @property
    def encrypted(self) -> bool:
        """Returns whether connections to the peer use TLS."""
        raise NotImplementedError

    def tls_context(self) -> ssl.SSLContext | None:
        """Returns the TLS context, which always checks the peer's certificate and host name, or None without TLS."""
        if not self.encrypted:
            return None
        context = ssl.create_default_context(cafile=self.ca_file)
        if self.cert_file:
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        return context

    @model_validator(mode="after")
    def _usable_tls(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.ca_file or self.cert_file:
            if not self.encrypted:
                raise ValueError("ca_file and cert_file need `tls = true`, or an https URL")
            try:
                self.tls_context()
            except OSError:
                raise ValueError("ca_file, cert_file and key_file must be readable PEM, with no password") from None
        return self


class SocketPeer(Peer):
    """A peer that is reached over a plain socket, or over TLS."""

    tls: bool = False

    @property
    def encrypted(self) -> bool:
        """Returns whether `tls` is set."""
        return self.tls


class HttpPeer(Peer):
    """A peer that is reached at a URL."""

    url: HttpUrl

    @property
    def encrypted(self) -> bool:
        """Returns whether the URL is an https one."""
        return self.url.scheme == "https"

    @field_validator("url")
    @classmethod
    def _no_password(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("a URL must not hold a user name or password")
        return url


class Archive(Peer):
    """A destination for DICOM objects."""

    send: list[Output] = Field(default=list(DEFAULT_OUTPUTS), min_length=1)


class DicomDestination(Archive, SocketPeer):
    """An archive that takes results by C-STORE."""

    kind: Literal["dicom"] = "dicom"
    address: DicomAddress

    @field_validator("address", mode="before")
    @classmethod
    def _parsed(cls, value: Any) -> DicomAddress:
        return DicomAddress.parse(str(value))


class DicomWebDestination(Archive, HttpPeer):
    """An archive that takes results by STOW-RS."""

    kind: Literal["dicomweb"] = "dicomweb"
    token: SecretStr | None = None
    username: str | None = None
    password: SecretStr = SecretStr("")

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not re.fullmatch(r"[!-~]+", token.get_secret_value()):
            raise ValueError("a token is ASCII, without spaces or line breaks")
        return token


class Hl7Destination(SocketPeer):
    """A receiver of alerts as HL7 v2 ORU messages, over MLLP."""

    kind: Literal["hl7"] = "hl7"
    host: str = Field(min_length=1)
    port: int = Field(ge=1, le=65535)
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""


class WebhookDestination(HttpPeer):
    """A receiver of alerts, or of all results, as signed JSON, over HTTP."""

    kind: Literal["webhook"] = "webhook"
    secret: SecretStr
    include_patient: bool = False
    events: Literal["alerts", "results"] = "alerts"  # emergencies, or every finished case whatever its outcome
    exams: list[ExamName] | None = Field(default=None, min_length=1)  # only the results of these

    @model_validator(mode="after")
    def _exams_of_results(self) -> Self:
        if self.exams and self.events != "results":
            raise ValueError('exams needs `events = "results"`')
        return self

    @field_validator("secret")
    @classmethod
    def _long_enough(cls, secret: SecretStr) -> SecretStr:
        if len(secret) < SHORTEST_SECRET:
            raise ValueError(f"the secret needs at least {SHORTEST_SECRET} characters")
        return secret


def _kind(entry: Any) -> Any:
    return entry.get("kind", "dicom") if isinstance(entry, dict) else getattr(entry, "kind", None)


Destination = Annotated[
    Annotated[DicomDestination, Tag("dicom")]
    | Annotated[DicomWebDestination, Tag("dicomweb")]
    | Annotated[Hl7Destination, Tag("hl7")]
    | Annotated[WebhookDestination, Tag("webhook")],
    Discriminator(
        _kind, custom_error_type="kind", custom_error_message='`kind` must be "dicom", "dicomweb", "hl7" or "webhook"'
    ),
]


def gets_alerts(destination: Destination) -> bool:
    """Returns whether the destination hears only of emergencies, and so may page someone."""
    if isinstance(destination, WebhookDestination):
        return destination.events == "alerts"
    return not isinstance(destination, Archive)
