"""The schema. Times are seconds since 1970. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    false,
)
from sqlalchemy import UniqueConstraint as Unique

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)
Serial = BigInteger().with_variant(Integer, "sqlite")
LAST_PRIORITY = "5"

studies = Table(
    "studies",
    metadata,
    Column("id", String, primary_key=True),  # a hash of the Study Instance UID
    Column("last_image_at", Double, nullable=False),
    Column("uploaded", Boolean, nullable=False),  # its last images came whole, so no more are waited for
    Column("uid", String),
    Column("unread_since", Double),  # when the first image came that ingestion has not seen
    Column("unplaced", JSON(none_as_null=True)),  # damaged files that came with it, and may be its slices
    Column("came_with", String, index=True),  # for a picture: the study among whose files it lay
)

images = Table(  # every file of a study, whichever patient it names
    "images",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("study_id", ForeignKey("studies.id"), nullable=False),
    Column("digest", String, nullable=False),
    Column("header", JSON, nullable=False),
    Column("arrived_at", Double, nullable=False, server_default="0"),  # the last time
    Column("superseded", Boolean, nullable=False, server_default=false()),  # another copy counts instead
    Unique("study_id", "digest", name="uq_images_study_id_identity"),
)

transfers = Table(  # open associations
    "transfers",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    Column("id", String, primary_key=True),
    Column("expires_at", Double, nullable=False),
)

backfills = Table(  # the studies that a back-fill has asked the PACS for
    "backfills",
    metadata,
    Column("study_id", String, primary_key=True),  # no foreign key: it is written before the first image
    Column("delivery_scope", String, nullable=False),
    Column("until", Double, nullable=False),  # images that arrived by then are the back-fill's
    Column("is_complete", Boolean, nullable=False),
)

cases = Table(
    "cases",
    metadata,
    Column("id", String, primary_key=True),
    Column("study_id", ForeignKey("studies.id"), nullable=False, index=True),
    Column("created_at", Double, nullable=False, index=True),
    Column("revision", Integer, nullable=False),  # the latest; 0 until ingestion has sorted the study
    Column("result", Integer),  # the revision whose report is the case's
    Column("retired", Boolean, nullable=False),  # later images merged it into another case
    Column("request", String),  # an operator's action that ingestion has yet to carry out
    Column("asked_at", Double),
    Column("reference", String, index=True),  # the uploader's own text
    Column("delivery_scope", String, nullable=False, server_default="all"),
    # Copies, so that filtering and counting read this narrow table alone: of the latest revision,
    Column("state", String),
    Column("changed_at", Double),
    # of the result,
    Column("exam", String),
    Column("outcome", String),
    # and of the result's images, as in ImageHeader. What they leave out is null.
    Column("corrections", Integer, nullable=False, server_default="0"),
    Column("name", String),  # of its file or folder
    Column("patient_id", String, index=True),
    Column("issuer", String),
    Column("patient_name", String),
    Column("birth_date", String),
    Column("sex", String),
    Column("accession_number", String, index=True),
    Column("studied_at", String),
    Column("skipped", JSON),  # the patient's other files in the study
    Column("search_text", String),  # the name, patient ID and accession number, in small ASCII letters
)

revisions = Table(
    "revisions",
    metadata,
    Column("id", String, primary_key=True),
    Column("case_id", ForeignKey("cases.id"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("corrections", Integer, nullable=False, server_default="0"),  # as in its record
    Column("state", String, nullable=False),
    Column("record", JSON, nullable=False),  # a Case
    Column("report", JSON(none_as_null=True)),
    Column("files", JSON(none_as_null=True)),
    Column("changed_at", Double, nullable=False),
    Column("priority", Integer, nullable=False, server_default=LAST_PRIORITY),
    Column("prior_id", String, index=True),  # as in its record; no foreign key, since it is cleared after a deletion
    Unique("case_id", "number"),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", String, primary_key=True),
    Column("revision_id", ForeignKey("revisions.id"), nullable=False, index=True),
    Column("destination", String, nullable=False),
    Column("output", String, nullable=False),  # one kind of DICOM object, or the alert
    Column("verdict", JSON),  # an alert's, which may leave before there is a report
    Column("by_hand", Boolean, nullable=False),
    Column("state", String, nullable=False, index=True),
    Column("unconfirmed", Boolean, nullable=False, server_default=false()),  # an attempt may have got through
    Column("images_sent", Integer, nullable=False, server_default="0"),  # of a series, which goes on from there
    Column("failures", Integer, nullable=False),
    Column("last_error", String),
    Column("changed_at", Double, nullable=False),
)

marks = Table(
    "marks",
    metadata,
    Column("id", String, primary_key=True),
    Column("case_id", String, nullable=False, index=True),  # no foreign key: a mark outlives its case
    Column("exam", String, nullable=False),
    Column("record", JSON, nullable=False),  # a Mark
    Column("made_at", Double, nullable=False),
    Column("withdrawn_at", Double),
)

learnt_models = Table(
    "learnt_models",
    metadata,
    Column("version", String, primary_key=True),
    Column("file", String, nullable=False),
    Column("basis", String, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("lesson", JSON, nullable=False),
    Column("made_at", Double, nullable=False),
)

promotions = Table(
    "promotions",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("version", ForeignKey("learnt_models.version"), nullable=False),
    Column("promoted_by", String, nullable=False),
    Column("promoted_at", Double, nullable=False),
    Column("rolled_back_by", String),
    Column("rolled_back_at", Double),
)

jobs = Table(  # work that is not done yet
    "jobs",
    metadata,
    Column("stage", String, primary_key=True),
    Column("subject", String, primary_key=True),  # the id of a study, revision or delivery
    Column("due_at", Double, nullable=False),  # while the job is held, the end of its lease
    Column("woken_at", Double),  # when a message was sent for it, until it is claimed
    Column("lease", String),
    Column("attempts", Integer, nullable=False),
    Column("priority", Integer, nullable=False, server_default=LAST_PRIORITY),
    Column("queued_at", Double, nullable=False, server_default="0"),  # when it first came due
    Index(None, "stage", "priority", "queued_at"),
    Index(None, "stage", "woken_at", "due_at"),
)

stages = Table(
    "stages",
    metadata,
    Column("name", String, primary_key=True),
    Column("paused", Boolean, nullable=False),
    Column("done", BigInteger, nullable=False),  # jobs
    Column("failed", BigInteger, nullable=False),  # attempts
)

ended_attempts = Table(  # those of the last few seconds, until they are added to the totals in `stages`
    "ended_attempts",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("stage", String, nullable=False),
    Column("outcome", String, nullable=False),  # `done` or `failed`
)

workers = Table(
    "workers",
    metadata,
    Column("id", String, primary_key=True),
    Column("stage", String, primary_key=True),
    Column("seen_at", Double, nullable=False),
)

queue_samples = Table(
    "queue_samples",
    metadata,
    Column("at", Double, primary_key=True),
    Column("stage", String, primary_key=True),
    Column("depth", Integer, nullable=False),
    Column("oldest_wait_s", Double, nullable=False),
    Column("workers", Integer, nullable=False),
    Column("done", BigInteger, nullable=False),  # as in `stages`
    Column("failed", BigInteger, nullable=False),
)

disk_samples = Table(
    "disk_samples",
    metadata,
    Column("at", Double, primary_key=True),
    Column("used_bytes", BigInteger, nullable=False),
)

outcomes = Table(  # each unretired case's latest. It holds no patient data, and outlives the case for the figures.
    "outcomes",
    metadata,
    Column("case_id", String, primary_key=True),
    Column("received_at", Double, nullable=False),
    Column("exam", String),
    Column("outcome", String, nullable=False),
    Index(None, "exam", "received_at", "outcome"),
)

watched_files = Table(  # those that have been taken in
    "watched_files",
    metadata,
    Column("id", String, primary_key=True),  # a hash of the path
    Column("version", String, nullable=False),  # its size and times
    Column("digest", String, index=True),  # of its bytes; null if it is no image
)

users = Table(
    "users",
    metadata,
    Column("id", String, primary_key=True),  # a hash of the name, in any case of letters
    Column("name", String, nullable=False),
    Column("role", String, nullable=False),
    Column("password_hash", String, nullable=False),
    Column("made_at", Double, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", String, primary_key=True),
    Column("user_id", ForeignKey("users.id"), nullable=False),
    Column("expires_at", Double, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", String, primary_key=True),  # as for a user
    Column("name", String, nullable=False),
    Column("role", String, nullable=False),
    Column("digest", String, nullable=False, unique=True),
    Column("made_at", Double, nullable=False),
)

sign_in_attempts = Table(
    "sign_in_attempts",
    metadata,
    Column("id", String, primary_key=True),
    Column("user_id", String, nullable=False),  # of the name that was typed, which may be nobody's
    Column("address", String, nullable=False),
    Column("at", Double, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("at", Double, nullable=False),
    Column("who", String, nullable=False, index=True),
    Column("via", String, nullable=False),
    Column("action", String, nullable=False),
    Column("subject", String, nullable=False, index=True),
    Column("result", String, nullable=False),
    Column("address", String, nullable=False),
)
