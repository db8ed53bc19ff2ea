"""The command as a person meets it: messages, exit statuses, and its private Ray."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import psutil
import pytest
from tiny import SAMPLE, snapshot, write_rows

from cage_ray.cli import main

COMMAND = [sys.executable, "-m", "cage_ray"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain absent.csv --model {gpt2} --out new", "named absent.csv. Check the path"),
        ("explain sampel:dev --model {gpt2} --out new", "Did you mean 'sample:dev'"),
        ("explain sample --model {gpt2} --out new", "needs a split"),
        ("explain sample:dev --model ./absent --out new", "no model at ./absent"),
        ("explain sample:dev --model nobody/absent --out new", "'nobody/absent' is not a folder"),
        ("explain sample:dev --model {bert} --out new", "cannot write explanations"),
        ("explain sample:dev --model {gpt2} --out new --max-new-tokens 500", "Lower --max-new"),
        ("explain sample:dev --out new", "'model' is missing"),
        ("predict sample:dev --model {bert} --out new", "not been trained"),
        ("train-explainer sample:dev --out new --epocs 2", "Did you mean --epochs"),
        ("train-explainer sample:dev --out new --epochs 0", "'epochs' cannot be '0'"),
        ("train-explainer bare.jsonl --model {gpt2} --out new", "has no references"),
        ("train-classifier bare.jsonl --model {bert} --out new", "has no labels"),
        ("train-classifier twice.jsonl --model {bert} --out new", "line 2, column id: the id"),
        ("train-classifier sample:dev --model {gpt2} --out new", "cannot be a classifier"),
        ("train-classifier sample:dev --model {bert} --out .", "holds other files"),
        ("prepare sample:dev --out s3://me:hunter2@bucket", "only a bucket and a path"),
        ("run quickstart --fresh", "needs a --run-id"),
        ("run quickstart --run-id ../up", "cannot be a --run-id"),
        ("status new", "has no status"),
        ("diff new .", "no finished run"),
        ("prepare sample:dev --out gs://bucket", "s3:// address"),
        ("prepare sample:dev --out working_dir_files/job/out", "temporary folder"),
        ("run quikstart --out new", "Did you mean 'quickstart'"),
        ("run quickstart --out .", "holds other files"),
    ],
)
def test_bad_input_is_status_2_and_one_message(
    tiny_model, tmp_path, monkeypatch, capfd, line, message
):
    arguments = line.format(gpt2=tiny_model("gpt2"), bert=tiny_model("bert")).split()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cage_ray.runtime.cluster.disconnect", lambda: None)
    write_rows("twice.jsonl", SAMPLE[:1] * 2)
    write_rows("bare.jsonl", [{"context": "x", "choices": ["a", "b"]}])
    before = snapshot(tmp_path)
    capfd.readouterr()
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    output, errors = capfd.readouterr()
    assert (stop.value.code, output, errors.count("cage-ray: ")) == (2, "", 1)
    assert message in errors
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("cli", "ray torch transformers pyarrow"),
        ("recipes.planner", "ray torch transformers"),
        ("models.objectives models.explainer", "ray deepspeed"),
    ],
)
def test_heavy_libraries_are_not_imported(modules, absent):
    imports = "; ".join(f"import cage_ray.{module}" for module in modules.split())
    script = f"{imports}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(absent.split()) & set(loaded)


@pytest.fixture
def proxy():
    """Stands between a command and every web address, and notes what is asked for."""
    requests = []

    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(502)

        do_POST = do_PUT = do_CONNECT = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}, requests
        server.shutdown()


class Watched:
    """A command with a home of its own, and every process and listening address that it had."""

    def __init__(self, arguments, home, extra_environment):
        ours = ("RAY_", "GLOO_", "NCCL_", "XDG_")
        environment = {name: v for name, v in os.environ.items() if not name.startswith(ours)}
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            env=environment | extra_environment | {"HOME": str(home)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell makes its background jobs, and so their children, ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.children, self.listening = set(), set()

    def watch(self, until=lambda: False):
        while self.process.poll() is None and not until():
            with suppress(psutil.Error):
                parent = psutil.Process(self.process.pid)
                for process in [parent, *parent.children(recursive=True)]:
                    self.children.add(process)
                    sockets = process.net_connections()
                    self.listening |= {s.laddr.ip for s in sockets if s.status == "LISTEN"}
            time.sleep(0.5)

    def survivors(self):
        _, alive = psutil.wait_procs(self.children, timeout=2)
        return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_the_quick_start_runs_on_a_private_quiet_ray(tiny_model, tmp_path, proxy):
    environment, requests = proxy
    arguments = ["run", "quickstart", "--out", tmp_path / "out", "--json"]
    arguments += ["--set", f"explainer_model={tiny_model('gpt2')}"]
    arguments += ["--set", f"classifier_model={tiny_model('bert')}"]
    command = Watched(arguments, tmp_path, environment)
    command.watch()
    output, errors = command.process.communicate()
    assert command.process.returncode == 0, errors
    stages = json.loads(output)["stages"]
    assert {stage["status"] for stage in stages.values()} == {"ran"}
    assert stages["own-explanations"]["results"]["accuracy"] == pytest.approx(
        stages["classifier"]["results"]["dev_accuracy"], abs=5
    )
    assert {line.partition(":")[0] for line in errors.splitlines()} <= set(stages)
    assert "rows/s" in errors
    assert requests == []
    assert command.listening
    for host in map(ip_address, command.listening):
        assert (getattr(host, "ipv4_mapped", None) or host).is_loopback
    assert not (tmp_path / ".ray").exists()
    assert command.survivors() == []

    again = Watched(arguments, tmp_path, environment).process.communicate()[0]
    assert {stage["status"] for stage in json.loads(again)["stages"].values()} == {"reused"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_a_command_stops_its_ray(tiny_model, tmp_path, proxy, stop):
    out = tmp_path / "out"
    arguments = ["train-explainer", "sample:train", "--model", tiny_model("gpt2"), "--out", out]
    arguments += ["--epochs", 10000, "--checkpoint-seconds", 1]
    command = Watched(arguments, tmp_path, proxy[0])
    command.watch(until=lambda: any(out.glob("_scratch/checkpoints/0*")))
    # A terminal sends Ctrl-C to the whole group, and `kill` goes to one process.
    (os.killpg if stop == signal.SIGINT else os.kill)(command.process.pid, stop)
    try:
        _, errors = command.process.communicate(timeout=60)
    finally:
        command.process.terminate()
    assert command.process.returncode == 130
    assert errors.splitlines()[-1] == "cage-ray: Interrupted. The same command resumes."
    assert command.survivors() == []
