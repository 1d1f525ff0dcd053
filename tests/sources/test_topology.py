import pytest

from knockon.sources.topology import read_topology


@pytest.mark.parametrize(
    "text", ["service,depends_on\nweb,db:5432\n", "Depends On,name,note\ndb:5432,web,x\n"]
)
def test_a_column_headed_depends_on_makes_it_directed(tmp_path, text):
    (path := tmp_path / "topology.csv").write_text(text)
    topology = read_topology(path)
    assert (topology.depends_on, topology.dependants) == ({"web": ["db"]}, {"db": ["web"]})


def test_two_files_that_were_joined_give_no_pair_for_the_second_header(file):
    joined = file("service,depends_on\nweb,db\nservice,depends_on\napi,db\n")
    assert read_topology(joined).pairs == [("web", "db"), ("api", "db")]
