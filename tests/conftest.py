import os
import tempfile
import uuid
from functools import cache, partial
from unittest.mock import patch

# Before any library reads them: the tests reach nothing but their own servers.
_scratch = tempfile.TemporaryDirectory()
os.environ.update(
    HF_HUB_OFFLINE="1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    XDG_STATE_HOME=f"{_scratch.name}/state",
    XDG_CACHE_HOME=f"{_scratch.name}/cache",
)
for _name in ("RAY_ADDRESS", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
    os.environ.pop(_name, None)

import boto3  # noqa: E402
import hypothesis  # noqa: E402
import pytest  # noqa: E402
import ray  # noqa: E402
from moto.server import ThreadedMotoServer  # noqa: E402
from tiny import make_model  # noqa: E402

from cage_ray.cli import main  # noqa: E402
from cage_ray.runtime import cluster  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return cache(lambda kind: make_model(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def s3_server():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
    yield
    server.stop()


@pytest.fixture
def bucket(s3_server):
    name = uuid.uuid4().hex
    boto3.client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(params=["disk", "s3"])
def store(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "store")


@pytest.fixture(scope="session")
def ray_cluster(s3_server):
    """The product's own private Ray, the same on any machine."""
    with patch.object(ray, "init", partial(ray.init, num_cpus=2, num_gpus=0)):
        cluster.connect()
    yield
    cluster.disconnect()


@pytest.fixture
def command(capfd, monkeypatch):
    """Runs cage-ray in this process. Gives its exit status, and all that it printed."""
    monkeypatch.setattr(cluster, "disconnect", lambda: None)

    def command(line):
        capfd.readouterr()
        try:
            main(line.split())
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capfd.readouterr())

    return command
