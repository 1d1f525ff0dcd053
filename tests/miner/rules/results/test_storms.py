import pytest

from tests.miner.rules.stories import Story


@pytest.mark.parametrize("members", [6, 40])
def test_items_that_start_together_in_no_order_are_a_storm_and_no_rules(members):
    story = Story(hosts=50)
    outbreaks = story.times(14)
    for host in range(members):
        story.happens(f"web{host} net_drop", outbreaks + story.random.uniform(0, 60, 14))
        story.happens(f"web{host} net_drop", 20)
    found = story.mine()
    assert not found.rules
    [storm] = found.storms
    assert {str(item) for item in storm.items} == {f"web{host} net_drop" for host in range(members)}
    assert storm.count == 14
    assert 30 < storm.span_s <= 60


def test_two_storms_that_share_a_few_hosts_stay_apart():
    story = Story()
    for hosts in (range(20), range(16, 36)):
        outbreaks = story.times(12)
        for host in hosts:
            story.happens(f"web{host} net_drop", outbreaks + story.random.uniform(0, 60, 12))
    assert [(len(storm.items), storm.count) for storm in story.mine().storms] == [(20, 12), (20, 12)]
