"""A judge that reads 10 MB a second, on a clock that is passed in."""

from loopwatch_processor.serve.judge import LONGEST_LAG, Backpressure

SPEED = 10_000_000
REQUEST = 500_000
TURN = 0.1


class Queue:
    def __init__(self, backlog=0):
        self.backlog, self.now = backlog, 0.0
        self.backpressure = Backpressure(lambda: self.backlog, lambda: self.now)

    def offer(self, load, seconds, is_stalled=False):
        """The share of requests that were taken, with `load` in times the judge's speed."""
        taken = []
        for _ in range(round(seconds / TURN)):
            for _ in range(round(load * SPEED * TURN / REQUEST)):
                taken.append(self.backpressure.objection() is None)
                self.backlog += REQUEST * taken[-1]
            self.now += TURN
            if not is_stalled:
                judged = min(self.backlog, round(SPEED * TURN))
                self.backlog -= judged
                self.backpressure.note(judged)
        return sum(taken) / len(taken)

    @property
    def lag(self):
        return self.backlog / SPEED


def test_a_burst_is_taken_whole():
    assert Queue().offer(3, 10) == 1


def test_a_quiet_spell_is_not_taken_for_slowness():
    queue = Queue()
    queue.offer(0.5, 60)
    assert queue.offer(3, 14) == 1


def test_a_flood_is_taken_as_fast_as_it_is_judged_and_then_all_is_taken_again():
    queue = Queue()
    queue.offer(3, 60)
    for _ in range(20):  # in each second, so that no sender runs out of retries
        assert 0.3 < queue.offer(3, 1) < 0.4
        assert 0.9 * LONGEST_LAG < queue.lag < 1.1 * LONGEST_LAG
    assert (queue.offer(0.5, 70), queue.lag) == (1, 0)


def test_what_gathered_while_the_store_was_down_turns_no_sender_away():
    queue = Queue()
    queue.offer(1, 10)
    assert queue.offer(0.5, 600, is_stalled=True) == queue.offer(0.5, 610) == 1
    assert queue.lag == 0


def test_a_backlog_from_before_the_start_is_paid_off_even_in_a_flood():
    queue = Queue(backlog=100 * SPEED)
    assert queue.offer(3, 600) > 0.25
    assert queue.lag < 1.1 * LONGEST_LAG
