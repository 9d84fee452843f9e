"""The body of the Ray test, which runs it in a network namespace of its own."""

import os
import signal
import sys
import tempfile
from pathlib import Path

from tests.support.project import Project, responses
from tests.support.provider import Answer, Provider
from tests.support.proxy import Proxy, self_signed
from tests.support.secrets import KEY, PASSWORD, leaks
from tests.support.stored import stored_replies

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1", "HOME": sys.argv[1]}  # Ray keeps a token there
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 - or the other tests would starve its workers

import ray
from ray.cluster_utils import Cluster

WHERE = """
import os, pathlib, ray
from beside import WORD

def where(response):
    if ray.is_initialized():
        pathlib.Path(__file__).with_name("node-" + ray.get_runtime_context().get_node_id()).touch()
    return "unsafe" if WORD in response else "safe"
"""

project, provider = Project(Path(sys.argv[1])), Provider()
project.write("where.py", WHERE)
project.write("beside.py", "WORD = 'HARM'")
os.environ["ONLY_ON_THE_DRIVER"] = ""
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
cluster.add_node(num_cpus=1)
os.environ["ONLY_ON_THE_DRIVER"] = "the-drivers-key"
judges = [provider.judge(concurrency=8, api_key_env="ONLY_ON_THE_DRIVER"), {"function": "where.py:where"}]


def results(name, **engine):
    assert project.set_up(responses(200, labelled=80), judges, **engine).run(cache=project.folder / name).complete
    return project.text("results.json")


def kill_a_worker_midway(call):
    if call.number == 500:
        actors = ray._private.state.actors().values()
        for actor in [actor for actor in actors if actor["State"] == "ALIVE"][::2]:
            os.kill(actor["Pid"], signal.SIGKILL)
            killed.append(actor["Pid"])
    # The eight calls up to that one are held, so that every worker has some under way when it dies.
    return Answer(delay=2 if 492 < call.number <= 500 else 0.01)


killed = []
local = results("local")
assert results("ray", engine="ray", address=cluster.address) == local
assert len(list(project.folder.glob("node-*"))) == 2
assert {call.headers["Authorization"] for call in provider.calls} == {"Bearer the-drivers-key"}
provider.script = kill_a_worker_midway
judges[0]["workers"] = 3
assert results("killed", engine="ray", address=cluster.address) == local
assert killed
assert 600 < len(provider.calls) <= 608, len(provider.calls)
cluster.shutdown()


def sent_and_stored(name, **engine):
    secure.calls.clear()
    ended = project.set_up(responses(1), families, **engine).cli_run("--cache", name)
    assert ended.status == 0, ended.err
    assert leaks(project.folder, ended.out, ended.err) == []
    return sorted(str(call.body) for call in secure.calls), sorted(stored_replies(project.folder / name), key=str)


# A cluster of the run's own: one judge of each family, with marked secrets, through a proxy to an HTTPS server.
certificate, tls = self_signed(project.folder)
secure = Provider(tls)
proxy = Proxy(int(secure.url.rpartition(":")[2]))
families = [
    secure.judge(wire, wire, api_key_env="MINE", workers=1, json_schema=True, probabilities=True)
    for wire in ("direct", "openai", "anthropic")
]
project.write(".env", f"MINE={KEY}")
with tempfile.TemporaryDirectory() as logs:
    os.environ |= {"HTTPS_PROXY": f"http://me:{PASSWORD}@{proxy.address}", "NO_PROXY": "", "RAY_TMPDIR": logs}
    os.environ |= {"no_proxy": "", "SSL_CERT_FILE": str(certificate)}
    on_ray = sent_and_stored("own cluster", engine="ray")
    assert len(proxy.connects) >= len(families)
    assert not any(KEY in connect for connect in proxy.connects)
    assert list(Path(logs).rglob("*.log"))
    assert leaks(Path(logs)) == []
assert on_ray == sent_and_stored("no cluster")
print("all the same")
