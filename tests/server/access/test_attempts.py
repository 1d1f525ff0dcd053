import pytest

from knockon.core.errors import TooMany
from knockon.server.access.attempts import Attempts


@pytest.mark.limit("failed log-ins in 5 minutes")
@pytest.mark.parametrize(
    ("limit", "guess"),
    [
        (5, lambda n: ("ana" if n % 2 else "ANA", "a")),
        (30, lambda n: (f"user{n}", "a")),
        (50, lambda n: ("ana", f"address{n}")),
        (2000, lambda n: (f"user{n}", f"address{n}")),
    ],
)
def test_guessing_stops_at_the_limit_until_the_window_has_passed(limit, guess):
    attempts = Attempts()
    for number in range(limit):
        attempts.start(*guess(number), now=0)
    with pytest.raises(TooMany, match="try again in 200 s") as refusal:
        attempts.start(*guess(limit), now=100)
    assert refusal.value.retry_after_s == 200
    attempts.start(*guess(limit), now=300)


def test_a_strangers_guesses_do_not_lock_the_user_out_and_her_log_in_does_not_free_him():
    attempts = Attempts()
    for _ in range(5):
        attempts.start("ana", "stranger", now=0)
    for _ in range(20):
        attempts.start("ana", "home", now=1)
        attempts.succeed("ana", "home")
    with pytest.raises(TooMany):
        attempts.start("ana", "stranger", now=2)
