import pytest

from knockon.core.errors import InputError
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


@pytest.mark.parametrize(
    "text",
    [
        "id,team,service,depends_on\n1,pay,web,api\n2,pay,web,db\n",
        'name,depends_on\nweb,"api, db"\ndb,\napi,-\n',
        '[{"name": "web", "depends_on": ["api", "db"]}, {"name": "db", "depends_on": []}]',
        ",caller,callee,calls\n0,web,api,7\n1,web,db,9\n",
        "local_device,local_port,remote_device,remote_port\nweb,Gi0/1,api,Gi0/2\nweb,Gi0/2,db,Gi0/2\n",
    ],
)
def test_the_headings_say_where_the_names_are(file, text):
    assert read_topology(file(text, "topology")).pairs == [("web", "api"), ("web", "db")]


@pytest.mark.parametrize(
    "text", [",a,b\na,0,1\nb,1,0\n", '{"web": ["db"], "api": ["db"]}', "name,depends_on\n,db\n", "a,b\nc,\n"]
)
def test_what_is_no_list_of_pairs_is_refused(file, text):
    with pytest.raises(InputError, match="of names"):
        read_topology(file(text, "topology"))
