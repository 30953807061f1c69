"""What a sender can ask for beside its images: a reference of its own, and who gets the result.

The same images may come several times, from several senders. The latest reference counts, and the widest scope: no
upload or back-fill can keep a live study's result from anyone.
"""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from shared.cases import backfills
from shared.cases.tables import cases, images
from shared.records.images import ImageHeader, Selection, widest

DIGESTS_PER_QUERY = 500


def with_earlier_options(connection: Connection, study_id: str, arriving: list[ImageHeader]) -> list[ImageHeader]:
    """Returns the arriving images, each with what was asked for when the same bytes came before."""
    of_study = select(*images.c["header", "arrived_at"]).where(images.c.study_id == study_id)
    if len(arriving) <= DIGESTS_PER_QUERY:
        of_study = of_study.where(images.c.digest.in_([image.digest for image in arriving]))
    rows = connection.execute(of_study).all()
    earlier = {image.digest: image for image in backfills.headers_of(connection, study_id, rows)}
    return [image.with_options_of([earlier.get(image.digest, image), image]) for image in arriving]


def apply_options(
    connection: Connection, case_id: str, selection: Selection, arrived_at: Mapping[str, float], *, is_new: bool
) -> bool:
    """Gives a case its images' reference and scope, and returns whether the scope of an earlier read has widened."""
    in_order = sorted([*selection.images, *selection.alternatives], key=lambda image: arrived_at.get(image.digest, 0))
    asked = in_order[0].with_options_of(in_order)
    this = cases.c.id == case_id
    scope = asked.delivery_scope
    reference = asked.reference or None
    has_widened = False
    if not is_new:
        before = connection.execute(select(*cases.c["delivery_scope", "reference"]).where(this)).one()
        scope = widest([before.delivery_scope, scope])
        reference = reference or before.reference
        has_widened = scope != before.delivery_scope
    connection.execute(cases.update().where(this).values(delivery_scope=scope, reference=reference))
    return has_widened
