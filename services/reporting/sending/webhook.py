"""The alert as a signed HTTP request."""

import hmac
import json
import time
from dataclasses import asdict
from typing import Any

from services.reporting.alert import Alert
from services.reporting.finished import NOT_A_NEGATIVE, FinishedCase
from services.reporting.sending.connections import NotTakenError, check_status, connect, post
from shared.destinations import WebhookDestination
from shared.intake.headers import studied_at

REPORT_FIELDS = {"revision", "exam", "outcome", "summary", "score", "partial", "measurements", "not_assessed", "notice"}


def send(to: WebhookDestination, alert: Alert, finished: FinishedCase) -> None:
    """Posts the alert as signed JSON. Raises NotTakenError unless the answer is a 2xx."""
    body = json.dumps(_payload(alert, finished, to.include_patient)).encode()
    now = str(int(time.time()))
    signature = hmac.new(to.secret.get_secret_value().encode(), f"{now}.".encode() + body, "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "Readroom-Timestamp": now,
        "Readroom-Signature": f"sha256={signature}",
    }
    status, _ = post(to, str(to.url), body, headers)
    check_status(status)
    if not 200 <= status < 300:
        raise NotTakenError(f"it answered HTTP {status}")


def probe(to: WebhookDestination) -> None:
    """Connects and sends nothing, since any request might page someone."""
    connect(to, str(to.url.host).strip("[]"), to.url.port or 0).close()


def _payload(alert: Alert, finished: FinishedCase, include_patient: bool) -> dict[str, Any]:
    """Returns the body. By default it has no UIDs, which lead to the patient, nor warnings, which may name files."""
    report = finished.report
    findings = [
        {**coded.finding.model_dump(include={"label", "side", "score"}), **coded.alert_fields}
        | {"text": coded.title, "size": coded.size, "key_image": coded.key_slice}
        for coded in finished.findings
    ]
    payload = {
        **asdict(alert),
        "case": finished.case.id,
        **report.model_dump(include=REPORT_FIELDS),
        "change": report.comparison.change if report.comparison else None,
        "findings": findings[: len(report.findings)],
        "other_findings": findings[len(report.findings) :],
    }
    if not include_patient:
        if report.reason:  # the summary quotes its message, which may name files
            outcome = report.outcome.replace("_", " ").capitalize()
            others = "".join(f" {coded.code.meaning} suspected." for coded in finished.findings)
            payload["summary"] = f"{outcome} ({report.reason.code}).{others} {NOT_A_NEGATIVE[report.outcome]}"
        return payload
    patient = finished.patient
    return payload | {
        "patient": {"id": patient.id, "name": patient.name},
        "study": {
            "uid": patient.study_uid,
            "accession": patient.accession,
            "time": studied_at(finished.source()) or None,
        },
    }
