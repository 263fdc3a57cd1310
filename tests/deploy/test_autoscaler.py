import subprocess

import pytest

from tests.conftest import lacking
from tests.deploy.programs import ROOT
from tests.deploy.ray_cluster import isolated


@pytest.mark.slow
def test_a_burst_adds_detectors_and_nodes_which_go_again_with_no_post_lost_or_doubled(servers, tiny):
    """`servers` has downloaded Kafka, which cannot be done from inside."""
    if subprocess.run(isolated("site"), capture_output=True).returncode:
        lacking("this system gives us no network namespace")
    assert subprocess.run(isolated("tests.deploy.autoscaled", tiny.locator), cwd=ROOT).returncode == 0
