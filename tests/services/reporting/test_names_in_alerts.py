"""A file's name may be a patient's, so a webhook that is told of no patient gets none."""

import json

from services.reporting.alert import Alert
from services.reporting.sending import webhook
from shared.destinations import WebhookDestination
from shared.records.report import Reason, Source
from tests.support.receivers import http_receiver
from tests.support.results import read_bleed


def test_a_retraction_for_unreadable_files_does_not_name_them():
    reason = Reason(code="unreadable_slices", message="Ann Smith/7.dcm is cut short.")
    doubtful = {"outcome": "inconclusive", "findings": [], "reason": reason, "summary": reason.message}
    finished = read_bleed().but(**doubtful, source=Source(name="Ann Smith")).finished
    with http_receiver() as web:
        hook = WebhookDestination(name="pager", url=web.url, secret="at least 16 characters")
        webhook.send(hook, Alert("1", "link", "retraction"), finished)
    [request] = web.received
    assert b"Smith" not in request.body
    assert json.loads(request.body)["summary"] == "Inconclusive (unreadable_slices). This is not a negative result."
