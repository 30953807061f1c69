"""A worker's part in comparisons: it keeps each head CT for later ones, and compares it with its own prior."""

from services.pipeline import prior as comparing
from shared.cases import priors
from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.cases.revisions import result_key
from shared.errors import MissingObjectError, UnavailableError
from shared.logs import log
from shared.models.folder import Models
from shared.objects import ObjectStore
from shared.records.case import Case
from shared.records.comparable_scan import ComparableScan
from shared.redaction import fault
from shared.stages import CaseRecords

KEPT_FILE = "comparable.npz"
MOST_COMPARING_ATTEMPTS = 2  # a comparison that kills its worker must leave attempts for the read itself


def with_comparison(database: Database, store: ObjectStore, case: Case, records: CaseRecords, attempt: int) -> Case:
    """Returns a case that has passed classification, compared with its prior if it has one."""
    if not priors.may_be_compared(case):
        return case
    _keep(store, case, records)
    with database.reading() as connection:
        stored = priors.find_prior(connection, case)
    if not stored:
        return case.replace(comparison=None, prior_id=None, prior_digest=None)  # a restarted read may have had one
    case = case.replace(prior_id=stored.case.id, prior_digest=stored.digest)
    source = comparing.describe_prior(stored.case, case).replace(case_id=stored.case.id)
    if attempt > MOST_COMPARING_ATTEMPTS:
        return case.replace(comparison=comparing.failed(source))
    prior = comparing.Prior(source, lambda: _load(store, stored.case, records.take(Models)))
    return comparing.compared(case, records, prior)


def _keep(store: ObjectStore, case: Case, records: CaseRecords) -> None:
    try:
        store.put(result_key(case.revision_id, KEPT_FILE), comparing.reduced(records).to_bytes())
    except UnavailableError:
        raise
    except Exception as error:  # it must not cost the read
        log.error("scan not kept for comparisons", **fault(error))


def _load(store: ObjectStore, prior: Case, models: Models) -> ComparableScan:
    try:
        return ComparableScan.from_bytes(store.get(result_key(prior.revision_id, KEPT_FILE)))
    except MissingObjectError:  # version 0.1.0 kept none
        return comparing.read_for_comparison(prior, originals_in(store), models)
