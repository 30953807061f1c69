"""Checks of the systems that Readroom calls."""

from services.reporting.sending import c_store, mllp, stow, webhook
from services.reporting.sending.connections import UnreachableError
from services.runtime.doctor.check import Check
from shared.destinations import Destination, DicomDestination, DicomWebDestination, Hl7Destination
from shared.settings import Settings


def check_destination(settings: Settings, to: Destination) -> Check:
    """Returns whether a destination answers and would take results. Nothing is sent for it to keep."""
    subject = f"Destination {to.name}"
    try:
        if isinstance(to, DicomDestination):
            return _accepted(subject, to, c_store.probe(to, settings.ae_title))
        if isinstance(to, DicomWebDestination):
            stow.probe(to)
            return Check("ok", subject, "it answers, and accepts the credentials")
        if isinstance(to, Hl7Destination):
            mllp.probe(to)
        else:
            webhook.probe(to)
    except UnreachableError as error:
        return Check("FAULT", subject, str(error), error.remedy)
    return Check("ok", subject, "it takes connections; no trial alert was sent")


def _accepted(subject: str, to: DicomDestination, refused: list[str]) -> Check:
    if not refused:
        return Check("ok", subject, f"it accepts {', '.join(to.send)}")
    classes = ", ".join(f"{name} ({c_store.SOP_CLASSES[name].name})" for name in refused)
    remedy = "Have its administrator allow that, or leave it out of this destination's `send`."
    shows_no_result = "overview" in refused or set(refused) == set(to.send)
    return Check("FAULT" if shows_no_result else "note", subject, f"it does not accept {classes}", remedy)


def check_source(settings: Settings) -> Check:
    """Returns whether the PACS that studies are fetched from answers."""
    assert settings.fetch_from is not None
    subject = f"Fetching from {settings.fetch_from}"
    source = DicomDestination(name="source", address=settings.fetch_from)
    if settings.fetch_tls:
        files = {f"{kind}_file": getattr(settings, f"dicom_tls_{kind}_file") for kind in ("ca", "cert", "key")}
        source = source.model_copy(update=files | {"tls": True})
    try:
        c_store.probe(source, settings.ae_title)
    except UnreachableError as error:
        return Check("FAULT", subject, str(error), error.remedy)
    return Check("ok", subject, "it answers")
