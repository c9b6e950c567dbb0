"""The winner of the comparison, fitted to as many rows as the plan allows."""

import contextlib
from typing import NamedTuple

from widemargin.base.warning import catch_warnings
from widemargin.native.jit import clock
from widemargin.native.memory import Array
from widemargin.selection.candidates.candidate import Candidate, Fitted
from widemargin.selection.candidates.low_rank import LowRankComparison, LowRankSvm, is_close
from widemargin.selection.candidates.svm import Svm
from widemargin.selection.examples import Examples


class Refit(NamedTuple):
    final: Fitted
    checked: Fitted | None  # its like, which never saw the held-out rows
    is_draft: bool = False  # whether the estimator has still to be fitted to the whole table
    low_rank: LowRankComparison | None = None


def refit(winner: Candidate, deadline: float) -> Refit:
    """Sets `winner.timed_out` if the clock ends a step that was to inform a choice or a score."""
    examples, plan = winner.examples, winner.plan
    examples.hold_out_at_most(winner.most_held_out())
    count, searched, has_held = examples.count, examples.searched, len(examples.held) > 0
    most = plan.last_rows(winner.rows_within, count)
    is_beyond = count > len(examples.dataset) and has_held
    if is_beyond and not (
        winner.takes_every_row or plan.affords_in_blocks(winner.rows_within, count)
    ):
        most = min(most, len(searched))
    most = count if examples.request.is_one_svm else most
    fewer = searched[: winner.checking_rows()]
    is_local = not examples.is_sample or most == count == len(examples.dataset)
    if not is_local and (most == count or winner.takes_every_row):
        draft = winner.fit(fewer, deadline, blind=True)
        winner.timed_out |= draft.was_cut_short
        checked = draft if has_held and not draft.was_cut_short else None
        if draft.crossed is not None and not examples.splitter.is_random:
            # Its features stay as they are, and must not lack whole groups or the latest times.
            draft = winner.fit(
                examples.first(len(fewer) + len(examples.held)), deadline, blind=False
            )
        return Refit(_for_every_row(winner, draft), checked, is_draft=True)
    if has_held and (most <= len(searched) or not is_local):
        rows = min(most, len(searched))
        if isinstance(winner, Svm) and (stand_in := LowRankSvm.in_place_of(winner, rows)):
            return _better(winner, stand_in, searched[:most], fewer[:most], deadline)
        return _partial(winner, searched[:most], deadline)
    if has_held:
        with contextlib.suppress(ValueError):  # the fit at fault will raise it again
            winner.prepare_fits([examples.first(most), fewer], deadline)
    final = winner.fit(examples.first(most), deadline, blind=False)
    if final.was_cut_short and 2 * len(fewer) > final.rows:  # so would a second fit be
        winner.timed_out |= has_held
        return Refit(final, None)
    return Refit(final, _checked(winner, fewer, deadline) if has_held else None)


def refit_at_random(winner: Candidate, deadline: float) -> tuple[Fitted | None, Examples]:
    """The winner on a random split, whose score shows how much the groups or times matter."""
    other = winner.on(examples := winner.examples.at_random())
    examples.hold_out_at_most(winner.most_held_out())
    rows = examples.searched[: winner.checking_rows()]
    has_time = len(examples.held) and clock() < deadline
    return _checked(other, rows, deadline) if has_time else None, examples


def _for_every_row(candidate: Candidate, draft: Fitted) -> Fitted:
    features = draft.features  # a learnt kernel suits only those that it was learnt with
    if draft.crossed is None:
        features = candidate.examples.features(candidate.recipe(), blind=False)
    return draft._replace(features=features, rows=candidate.examples.count)


def _partial(winner: Candidate, rows: Array, deadline: float) -> Refit:
    """Without the held-out rows, one fit serves as the model and for its score."""
    examples = winner.examples
    if examples.splitter.times is not None:  # but a model must not lack the latest rows
        final = winner.fit(examples.first(len(rows)), deadline, blind=False)
        return Refit(final, _checked(winner, rows[: winner.checking_rows()], deadline))
    fitted = winner.fit(rows, deadline, blind=True)
    return Refit(fitted, fitted)


def _checked(candidate: Candidate, rows: Array, deadline: float) -> Fitted | None:
    try:
        with catch_warnings(action="ignore"):
            fitted = candidate.fit(rows, deadline, blind=True)
    except ValueError:  # such as a nu that only just suits all the rows
        return None
    candidate.timed_out |= fitted.was_cut_short
    return None if fitted.was_cut_short else fitted


def _better(exact: Candidate, low: LowRankSvm, most: Array, fewer: Array, deadline: float) -> Refit:
    """The low-rank SVM of every row that it can take, unless its trial is clearly worse.

    The exact SVM is tried on the rows `fewer`, and can afford the rows `most`. The two trials meet
    on rows of the search that neither has learnt from.
    """
    with low.attempt():
        low.tune(0, deadline, None)
    tried = _checked(low, low.trial_rows, deadline)
    exact.timed_out |= low.timed_out
    if tried is None:
        return _partial(exact, most if clock() < deadline else fewer, deadline)
    tried, rival = low.calibrated(tried), exact.fit(low.train[: len(fewer)], deadline, blind=True)
    exact.timed_out |= rival.was_cut_short
    records = low.validated(tried), low.validated(rival)
    verdict = LowRankComparison.of(*records, rival, low.size.landmarks)
    if not verdict.chosen:
        trial, record = rival, records[1]
        last = checked = exact.fit(most, deadline, blind=True) if len(most) > rival.rows else rival
    elif exact.examples.is_sample:
        return Refit(_for_every_row(low, tried), tried, True, verdict)
    else:
        trial, record, checked = tried, records[0], tried
        last = low.fit(exact.examples.first(low.size.rows), deadline, blind=False)
    # It has seen the rows on which it is scored here, but among so many they have next to no pull.
    if last.was_cut_short and not is_close(low.validated(last), record):
        exact.timed_out, last, checked = True, trial, trial
    return Refit(last, checked, False, verdict)
