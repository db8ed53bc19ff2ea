"""A head and worker nodes on 127.0.0.1, with an S3 server that can be made to fail."""

import http.client
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import boto3
import botocore.config
import psutil
from ray.cluster_utils import Cluster

from cage_ray.runtime.cluster import no_outside_contact

ROOT = Path(__file__).parents[1]
SECRET_KEY = "a-secret-that-must-not-leak"
_BUSY = b"<Error><Code>ServiceUnavailable</Code><Message>Try again.</Message></Error>"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class FlakyS3(ThreadingHTTPServer):
    """Passes requests on to the S3 server at `port`, but answers 503 until `busy_until`."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.busy_until, self.refused, self.requests = port, 0, 0, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """Killed clients hang up."""


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionResetError
        if time.time() < self.server.busy_until:
            self.server.refused += 1
            status, headers, content = 503, {}, _BUSY
        else:
            self.server.requests.append((self.command, self.path))
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.port)
            del self.headers["Expect"]
            upstream.request(self.command, self.path, body, self.headers)
            reply = upstream.getresponse()
            status, content = reply.status, reply.read()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            headers.pop("transfer-encoding", None)
        self.send_response_only(status)
        for name, value in ({"content-length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_PUT = do_POST = do_HEAD = do_DELETE = do_GET


@contextmanager
def s3_server(seaweed=None):
    """SeaweedFS if given its `weed` program, or else moto. Gives the relay, and a new bucket."""
    with ExitStack() as stack:
        folder, port = stack.enter_context(tempfile.TemporaryDirectory()), free_port()
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        if seaweed:
            command = [seaweed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
            command += [f"-dir={folder}", f"-s3.port={port}", f"-s3.port.grpc={free_port()}"]
            command += ["-master.telemetry=false", "-volume.max=100"]
        keys = {"AWS_ACCESS_KEY_ID": "local", "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        keys |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
        relay = FlakyS3(port)
        stack.callback(relay.shutdown)
        url = f"http://127.0.0.1:{relay.server_port}"
        stack.enter_context(patch.dict(os.environ, keys, AWS_ENDPOINT_URL=url))
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        stack.callback(server.kill)
        patient = botocore.config.Config(retries={"mode": "standard", "max_attempts": 12})
        bucket = uuid.uuid4().hex
        boto3.client("s3", config=patient).create_bucket(Bucket=bucket)
        yield relay, f"s3://{bucket}"


class LocalCluster:
    """The head runs no model. Each node has one core, and a cache and logs of its own."""

    def __init__(self, folder, nodes=2, gpu=False):
        """With `gpu`, every node takes this machine's first GPU for its own."""
        self.folder, self._size, self._gpus = Path(folder), nodes, int(gpu)

    def __enter__(self):
        self._cluster, self.nodes = Cluster(), []
        with no_outside_contact():
            head = self._add(num_cpus=0, include_dashboard=True, dashboard_port=free_port())
        self._url = f"http://{head.webui_url}"
        for _ in range(self._size):
            self.add_node()
        return self

    def __exit__(self, *error):
        """Kills everything, with no chance to clean up."""
        doomed = self.processes("")
        for node in [*self.nodes, self._cluster.head_node]:
            self._cluster.remove_node(node, allow_graceful=False)
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        self._cluster.shutdown()

    def _add(self, environment=(), **options):
        name = f"node-{uuid.uuid4().hex[:8]}"
        own = {"XDG_CACHE_HOME": "cache", "XDG_STATE_HOME": "state"}
        own = {variable: str(self.folder / name / part) for variable, part in own.items()}
        own |= {"HF_HUB_OFFLINE": "1", "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        with patch.dict(os.environ, own | dict(environment)):
            return self._cluster.add_node(runtime_env_dir_name=name, **options)

    def add_node(self, **environment):
        self.nodes.append(self._add(environment, num_cpus=1, num_gpus=self._gpus))

    def kill_node(self, index):
        node = self.nodes.pop(index)
        for process in self._family(node):
            with suppress(psutil.Error):
                process.kill()
        self._cluster.remove_node(node, allow_graceful=False)

    def _family(self, node):
        raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
        return [raylet, *raylet.children(recursive=True)]

    def processes(self, start):
        """Those of this cluster whose command line starts so."""
        found = []
        for node in [self._cluster.head_node, *self.nodes]:
            for process in self._family(node):
                with suppress(psutil.Error):
                    if " ".join(process.cmdline()).startswith(start):
                        found.append(process)
        return found

    def submit(self, line, *options):
        """Starts `ray job submit ... python jobs/LINE`. Its output goes to the job's `log`."""
        command = [Path(sys.executable).with_name("ray"), "job", "submit", "--working-dir", "."]
        log = self.folder / f"job-{uuid.uuid4().hex}.log"
        with log.open("w") as stream:
            job = subprocess.Popen(
                [*command, *options, "--", "python", *f"jobs/{line}".split()],
                cwd=ROOT,
                env=os.environ | {"RAY_API_SERVER_ADDRESS": self._url},
                stdout=stream,
                stderr=stream,
            )
        job.log = log
        return job

    def run(self, line, *options):
        job = self.submit(line, *options)
        assert job.wait() == 0, job.log.read_text()
        return job.log.read_text()
