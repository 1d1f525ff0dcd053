import pytest

from knockon.server.access import Refused
from knockon.server.access import attempts as limits
from knockon.server.access.attempts import Attempts


@pytest.mark.parametrize(
    ("limit", "guess"),
    [
        (limits.MAX_FAILURES_FOR_NAME_AT_ADDRESS, lambda n: ("ana" if n % 2 else "ANA", "a")),
        (limits.MAX_FAILURES_FOR_ADDRESS, lambda n: (f"user{n}", "a")),
        (limits.MAX_FAILURES_FOR_NAME, lambda n: ("ana", f"address{n}")),
        (limits.MAX_FAILURES_IN_ALL, lambda n: (f"user{n}", f"address{n}")),
    ],
)
def test_guessing_stops_at_the_limit_until_the_window_has_passed(limit, guess):
    attempts = Attempts()
    for number in range(limit):
        attempts.start(*guess(number), now=0)
    with pytest.raises(Refused, match="try again in 200 s") as refusal:
        attempts.start(*guess(limit), now=100)
    assert (refusal.value.status, refusal.value.headers) == (429, {"Retry-After": "200"})
    attempts.start(*guess(limit), now=limits.ATTEMPT_WINDOW_S)


def test_a_strangers_guesses_do_not_lock_the_user_out_and_her_log_in_does_not_free_him():
    attempts = Attempts()
    for _ in range(limits.MAX_FAILURES_FOR_NAME_AT_ADDRESS):
        attempts.start("ana", "stranger", now=0)
    for _ in range(20):
        attempts.start("ana", "home", now=1)
        attempts.succeed("ana", "home")
    with pytest.raises(Refused):
        attempts.start("ana", "stranger", now=2)
