import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

import knockon


@pytest.mark.parametrize(
    "content",
    [
        b"1 2\n\n2 10\n",
        b"\xef\xbb\xbf1 2 \r\n\r\n 2\t10\r\n\r\n",
        b"# two baskets\n1 2\n\n  #and a gap\n2 10\n#",
        b"1,2\r,\r2, 10",
        b"1;2;\n;;\n2;10;\n",
        b'"1","2"\n"",""\n"2",10\n',
        "1\N{NO-BREAK SPACE}2\n\n2\N{IDEOGRAPHIC SPACE}10\n".encode(),
    ],
)
def test_a_line_is_a_basket_however_it_was_saved(tmp_path, content):
    (tmp_path / "baskets.dat.gz").write_bytes(gzip.compress(content))
    assert knockon.read_baskets(tmp_path / "baskets.dat.gz").to_pylist() == [["1", "2"], [], ["2", "10"]]


def test_only_a_pair_of_quotes_is_taken_off(tmp_path):
    (tmp_path / "baskets.dat").write_text('24" 27" "whole milk" 24\n')
    assert knockon.read_baskets(tmp_path / "baskets.dat").to_pylist() == [
        ['24"', '27"', "whole", "milk", "24"]
    ]


def test_a_hashtag_is_an_item_unless_it_starts_a_line_unquoted(tmp_path, caplog):
    (tmp_path / "tags.dat").write_text('"#rain" #wind\n#sun #wind\n')
    assert knockon.read_baskets(tmp_path / "tags.dat").to_pylist() == [["#rain", "#wind"]]
    assert "'#sun #wind' are comments" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_file_that_is_not_utf8_needs_its_encoding_named(tmp_path, encoding):
    (tmp_path / "baskets.dat").write_text("café\n", encoding=encoding)
    with pytest.raises(knockon.InputError, match="--encoding"):
        knockon.read_baskets(tmp_path / "baskets.dat")
    found = knockon.frequent_itemsets(
        tmp_path / "baskets.dat", 1, read_options=knockon.ReadOptions(encoding=encoding)
    )
    assert found["items"].to_pylist() == [["café"]]


def test_an_accent_is_the_same_however_it_was_composed(tmp_path):
    (tmp_path / "baskets.dat").write_text("café\ncafe\N{COMBINING ACUTE ACCENT}\n", encoding="utf-8")
    assert knockon.read_baskets(tmp_path / "baskets.dat").to_pylist() == [["café"], ["café"]]


def test_a_file_read_in_pieces_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("knockon.miner.itemsets.baskets.CHUNK_CHARACTERS", 16)
    baskets = [[str(item) for item in range(line, line + line % 4)] for line in range(40)]
    path = tmp_path / "baskets.dat"
    path.write_text("\n".join(map(" ".join, baskets)))
    assert knockon.read_baskets(path).to_pylist() == baskets


@pytest.mark.limit("a line of a basket file")
@pytest.mark.parametrize("before, after", [("", ""), ("a\n", "\nb\n")])
def test_a_line_of_16_million_characters_is_read_and_a_longer_one_is_refused(tmp_path, before, after):
    path, line, number = tmp_path / "baskets.dat", "123456789 " * 1_600_000, before.count("\n")
    path.write_text(before + line + after)
    assert len(knockon.read_baskets(path)[number]) == 1_600_000
    path.write_text(before + line + "1" + after)
    with pytest.raises(knockon.InputError, match=f"line {number + 1} is longer than 16,000,000"):
        knockon.read_baskets(path)


@pytest.mark.limit("the baskets, itemsets and rules of `itemsets`")
def test_a_small_archive_of_a_huge_file_is_refused(tmp_path):
    (tmp_path / "huge.dat.gz").write_bytes(gzip.compress(b"1 2 3\n" * 100_000))
    with pytest.raises(knockon.InputError, match=r"huge\.dat\.gz: its baskets would pass"):
        knockon.read_baskets(tmp_path / "huge.dat.gz", memory="1MB")


@given(st.binary() | st.text(" ,\r\n1a\x00é").map(str.encode), st.sampled_from(["f.dat", "f.dat.gz"]))
def test_any_bytes_are_read_or_refused_by_name(tmp_path_factory, content, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    try:
        assert len(knockon.frequent_itemsets(path, 1, max_size=2)) > 0
    except knockon.InputError as error:
        assert str(path) in str(error)
