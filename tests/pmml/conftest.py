import pytest

from testbed.jpmml import start_jpmml
from testbed.support import program


@pytest.fixture(scope="session")
def jpmml():
    # These runs are too short for the optimising compiler to pay.
    with start_jpmml(program("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC") as tools:
        yield tools
