"""Sending studies through faults, and checking that each ends as it would have without them."""

import json
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import pydicom
from pynetdicom import evt
from sqlalchemy import func, select

from services.reporting.dicom_identity import SERIES
from shared.cases import tables
from shared.cases.changes import differs_materially
from shared.cases.listing import list_cases, of_studies
from shared.dicom_network import application_entity, send_without_delay
from shared.errors import UnavailableError
from shared.phantoms.head_ct import Haematoma
from shared.records.report import Verdict
from tests.support.poisoned import POISON
from tests.support.scans import another_series, head
from tests.support.waiting import until

PATIENCE_S = 300
BLEEDS = [None, Haematoma(), *(Haematoma(centre_mm=(x, y, 10)) for x, y in ((-30, -20), (30, 25)))]
CENTRE_MM = Haematoma().centre_mm[2]


def small_study(kind, **tags):
    """Returns a study of three slices, which pass through every stage at a tenth of a whole head's cost."""
    return another_series(head(BLEEDS[kind], [CENTRE_MM - 5, CENTRE_MM, CENTRE_MM + 5]), **tags)


def whole_study(kind, **tags):
    """Returns a study from the skull's base to its vertex, so that a fault can cut a transfer in two."""
    return another_series(head(BLEEDS[kind]), **tags)


@dataclass(frozen=True)
class Round:
    """How soon the system recovered from one fault."""

    fault: str
    studies: int
    resumed_s: float  # from the fault's end until a study sent then has its result in the PACS
    cleared_s: float  # until every study of the round has


class Trial:
    """Sends studies to a site and checks how each ends.

    `site` has a `listener`, a `pacs` and a `database`. `pager` receives its webhook, if it has one.
    """

    def __init__(self, site, seed, kinds=None, draw=whole_study, pager=None):
        self.site = site
        self.random = random.Random(seed)
        self.draw = draw
        self.pager = pager
        self.kinds = {}  # by study UID
        self.revisions_shown = {}  # by study UID
        self.poison = []
        self.hidden = set()
        self.refusals = 0
        undisturbed = [self.send(draw(kind)) for kind in range(kinds or len(BLEEDS))]
        self.await_delivery(undisturbed)
        self.expected = [_reading(self._cases([uid])[0].report) for uid in undisturbed]

    def new_study(self, **tags):
        """Returns a study of a random kind, and remembers which."""
        kind = self.random.randrange(len(self.expected))
        study = self.draw(kind, **tags)
        self.kinds[study[0].StudyInstanceUID] = kind
        return study

    def send(self, study):
        """Sends a study again and again, as a PACS does, until every image is acknowledged. Returns its UID."""

        def acknowledged():
            if _stored(study, self.site.listener.dicom_port):
                return True
            self.refusals += 1
            time.sleep(0.5)
            return False

        until(acknowledged, "the listener to take a study", PATIENCE_S)
        return study[0].StudyInstanceUID

    def send_poison(self):
        """Sends a study that kills the worker which reads it."""
        self.poison.append(self.send(self.draw(1, AccessionNumber=POISON)))

    def round(self, name, faults, count, lasting_s):
        """Sends `count` studies while the faults last, and returns how soon the system recovered."""
        studies = [self.new_study() for _ in range(count - 1)]
        probe = self.new_study(RequestedProcedurePriority="STAT")

        def flow():
            for study in studies:
                self.send(study)
                time.sleep(0.2)

        with ThreadPoolExecutor(1) as pool:
            flowing = pool.submit(flow)
            with ExitStack() as stack:
                for fault in faults:
                    stack.enter_context(fault(self))
                time.sleep(lasting_s)
            ended = time.monotonic()
            self.await_delivery([self.send(probe)])
            resumed_s = time.monotonic() - ended
            flowing.result()
        self.await_delivery([study[0].StudyInstanceUID for study in studies] + self.poison)
        return Round(name, count, resumed_s, time.monotonic() - ended)

    def await_work(self, stage=None):
        """Returns while a worker holds a job, or after 3 s."""
        held = select(func.count()).where(tables.jobs.c.lease.is_not(None))
        held = held.where(tables.jobs.c.stage == stage) if stage else held
        time.sleep(self.random.uniform(0.2, 1.5))
        deadline = time.monotonic() + 3
        while time.monotonic() < deadline:
            with suppress(UnavailableError), self.site.database.reading() as connection:
                if connection.scalar(held):
                    return
            time.sleep(0.005)

    def await_delivery(self, uids):
        """Waits until these studies are finished and none of their deliveries is waiting."""

        def delivered():
            with suppress(UnavailableError):
                cases = self._cases(uids)
                waiting = any(entry.state == "waiting" for case in cases for entry in case.deliveries)
                return len(cases) >= len(uids) and all(case.is_finished for case in cases) and not waiting
            return False

        until(delivered, "the studies' results", PATIENCE_S)

    def verdicts(self):
        """Returns how many studies ended in each way."""
        in_pacs = defaultdict(list)
        for path in sorted(self.site.pacs.folder.glob("received/SC*.whole"), key=lambda path: path.stat().st_mtime):
            picture = pydicom.dcmread(path, stop_before_pixels=True)
            if picture.Modality == "OT":  # not one of the slices
                in_pacs[picture.StudyInstanceUID].append(picture.SeriesNumber - SERIES["overview"][0])
        return Counter(self._verdict(uid, in_pacs[uid]) for uid in [*self.kinds, *self.poison])

    def _verdict(self, uid, in_pacs):
        cases = self._cases([uid])
        if len(cases) != 1:
            return f"WRONG: {len(cases)} cases"
        [case] = cases
        report = case.report
        if uid in self.hidden:
            return "WRONG: a result was hidden for a time"
        if not in_pacs or not self._says_the_same(case, in_pacs[-1]):
            return "WRONG: the PACS lacks its result"
        if uid in self.poison:
            return "failed visibly" if (case.state, report["outcome"]) == ("failed", "not_analysed") else "WRONG"
        if _reading(report) != self.expected[self.kinds[uid]]:
            differing = [name for name, value in self.expected[self.kinds[uid]].items() if report[name] != value]
            return f"WRONG: {report['source']['images']} images gave other {', '.join(differing)}"
        if self.pager and not self._was_paged_rightly(case):
            return "WRONG: its last alert is not its result"
        if (states := {entry.state for entry in case.deliveries}) != {"sent"}:
            return f"WRONG: deliveries are {sorted(states)}"
        return "equal and delivered" if len(set(in_pacs)) == 1 else "equal, and delivered after a part's result"

    def _was_paged_rightly(self, case):
        alerts = [json.loads(request.body) for request in self.pager.received]
        revisions = [alert["revision"] for alert in alerts if alert["case"] == case.id]
        return self._says_the_same(case, revisions[-1]) if revisions else case.report["outcome"] != "suspected"

    def _says_the_same(self, case, revision):
        query = select(tables.revisions.c.report).where(tables.revisions.c.id == f"{case.id}-{revision}")
        with self.site.database.reading() as connection:
            earlier = connection.scalar(query)
        return not differs_materially(Verdict.model_validate(case.report), Verdict.model_validate(earlier))

    def _cases(self, uids):
        """Returns the studies' cases, and notes any that has lost the result that it had."""
        cases = list_cases(self.site.database, of_studies(uids))
        for case in cases:
            revision = case.report["revision"] if case.report else 0
            if revision < self.revisions_shown.get(case.study_uid, 0):
                self.hidden.add(case.study_uid)
            self.revisions_shown[case.study_uid] = revision
        return cases


def _stored(study, port):
    """Returns whether every image was acknowledged. `storescu` also exits with 0 when its peer has gone away."""
    sender = application_entity("PACS")
    sender.add_requested_context(study[0].SOPClassUID, study[0].file_meta.TransferSyntaxUID)
    handlers = [(evt.EVT_CONN_OPEN, send_without_delay)]
    association = sender.associate("127.0.0.1", port, ae_title="READROOM", evt_handlers=handlers)
    try:
        return all(association.send_c_store(image).get("Status") == 0 for image in study)
    except RuntimeError:  # the association has ended
        return False
    finally:
        association.release()


def _reading(report):
    return {name: value for name, value in report.items() if name not in ("source", "timings", "revision", "replaces")}
