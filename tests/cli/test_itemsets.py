import csv
import json
from functools import partial

from testbed.support import call_knockon

itemsets = partial(call_knockon, "itemsets")


def test_baskets_print_as_csv_with_line_numbers_for_lifetimes(tmp_path):
    (tmp_path / "b.dat").write_text("10 9\n\n9 10 7\n")
    printed = itemsets(tmp_path / "b.dat", "--min-count", 2, "--format", "csv").stdout
    assert list(csv.reader(printed.splitlines())) == [
        ["items", "count", "first", "last"],
        ["10", "2", "0", "2"],
        ["9", "2", "0", "2"],
        ["9 10", "2", "0", "2"],
    ]


def test_events_give_rules_with_times_and_a_name_with_a_space_stays_one_item(tmp_path):
    source = tmp_path / "events.csv"
    source.write_text(
        "time,host,event\n0,db,disk full\n5,web,slow\n70,db,disk full\n80,web,slow\n200,web,slow\n"
    )
    options = ["--min-count", 2, "--min-confidence", 0.9, "--confidence-over", "all", "--format"]
    [rule] = json.loads(itemsets(source, *options, "json").stdout)
    assert (rule["antecedent"], rule["consequent"]) == (["db:disk full"], ["web:slow"])
    assert rule["last"] == "1970-01-01T00:01:00Z"
    [row] = csv.DictReader(itemsets(source, *options, "csv").stdout.splitlines())
    assert row["antecedent"] == '"db:disk full"'


def test_a_run_without_a_count_says_what_to_give():
    assert "--min-count or --min-support" in itemsets("b.dat", status=2).stderr
