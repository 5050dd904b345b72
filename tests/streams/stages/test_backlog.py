from horocast.streams.log.entries import LOG, Boundary, Entry
from horocast.streams.stages.forecasting.backlog import PATIENCE, Backlog
from horocast.streams.stages.stage import Inbox, Received


def inbox(*later, drained=True, full=False, behind=False):
    """A boundary, then entries that are boundaries or not."""
    made = Inbox()
    for seq, closes in enumerate((True, *later)):
        entry = Entry(seq, "", 0, boundary=Boundary(1, True, 0) if closes else None, behind=behind)
        made.queues[LOG, 0].append(Received(entry))
    made.drained, made.full = drained, full
    return made


def test_a_period_is_forecast_unless_the_log_already_closes_it():
    assert Backlog().worth_forecasting(inbox()) is True
    assert Backlog().worth_forecasting(inbox(False)) is True
    assert Backlog().worth_forecasting(inbox(False, True)) is False


def test_it_waits_for_the_rest_of_a_backlog_as_far_as_it_can_read_ahead():
    assert Backlog().worth_forecasting(inbox(False, drained=False)) is None
    assert Backlog().worth_forecasting(inbox(False, behind=True)) is None
    assert Backlog().worth_forecasting(inbox(False, behind=True, full=True)) is True


def test_a_forecaster_that_is_always_behind_publishes_once_a_minute():
    times = iter(range(0, 1000, 20))
    backlog = Backlog(lambda: next(times))
    published = [backlog.worth_forecasting(inbox(True)) for _ in range(10)]
    assert published == [False] * 3 + ([True] + [False] * (int(PATIENCE) // 20 - 1)) * 2 + [True]
