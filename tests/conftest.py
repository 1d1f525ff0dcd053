import os

import pytest
from hypothesis import settings

from knockon.engine.threads import usable_cores

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# S3 clients must never look for credentials beyond this machine.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a real program."""
    return usable_cores() + 1


@pytest.fixture
def file(tmp_path):
    def write(content, name="input.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="module")  # so that its threads are gone before another module sets the clock
def cluster():
    """The address of a Dask cluster with two worker processes."""
    from knockon.engine.cluster import local_cluster

    with local_cluster(2) as workers:
        yield workers.scheduler_address


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_a_skip_in_ci((yield))


def fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI must run every test: {report.longrepr}"
    return report
