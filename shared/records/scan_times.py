"""Which of two scans came first, and by how long. The time of their arrival plays no part."""

from datetime import datetime

from shared.records.images import ImageHeader

SAME_VISIT_S = 1800  # within one study, a scan that follows sooner is a repeat for motion, and no follow-up
DATE_LENGTH = len("2026-03-01")


def seconds_of(studied_at: str) -> float:
    """Returns an ISO 8601 time in seconds since 1970. One without a zone is taken as this machine's local time."""
    time = datetime.fromisoformat(studied_at)
    local_zone = datetime.now().astimezone().tzinfo
    return time.replace(tzinfo=time.tzinfo or local_zone).timestamp()


def seconds_between(prior: ImageHeader, later: ImageHeader) -> float | None:
    """Returns how long after `prior` the other scan was made, negative if before, or None if the files do not tell.

    The studies' times decide. Within one study, or one day whose times are unknown, the acquisitions' do.
    """
    if not (prior.studied_at and later.studied_at):
        return None
    is_one_day = prior.studied_at[:DATE_LENGTH] == later.studied_at[:DATE_LENGTH]
    lacks_a_time = DATE_LENGTH in (len(prior.studied_at), len(later.studied_at))
    is_one_study = prior.study_uid == later.study_uid and prior.studied_at == later.studied_at
    if not (is_one_study or (is_one_day and lacks_a_time)):
        return seconds_of(later.studied_at) - seconds_of(prior.studied_at)
    if prior.acquired_at_s is None or later.acquired_at_s is None:
        return None
    seconds = later.acquired_at_s - prior.acquired_at_s
    return 0 if is_one_study and abs(seconds) < SAME_VISIT_S else seconds
