"""promtool, and Helm and a Kubernetes API server from conda-forge."""

import json
import os
import secrets
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPSConnection
from pathlib import Path

import trustme
import yaml

from tests.conftest import lacking
from tests.support import eventually
from topology.local.programs import Unavailable, from_conda_forge
from topology.local.servers import free_port
from topology.processes import child

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/hoaxwatch"
PACKAGES = {
    "helm": "kubernetes-helm 4.*",
    "etcd": "etcd 3.*",
    "kube-apiserver": "kubernetes-server",
}


def program(name):
    if name not in PACKAGES:  # conda-forge's Prometheus has no promtool.
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        return shutil.which(name, path=path) or lacking(f"{name} is not on PATH")
    try:
        return from_conda_forge(name, PACKAGES[name])
    except Unavailable as error:
        return lacking(str(error))


def run(name, *arguments, fails=False, **options):
    result = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True, **options)
    assert bool(result.returncode) == fails, result.stdout + result.stderr
    return result.stderr if fails else result.stdout


class Kubernetes:
    """No controller runs, and so no pod."""

    def __init__(self, folder, port, token, trust):
        self._folder, self._port, self._token, self._trust = folder, port, token, trust

    def ask(self, path, method="GET", body=None, kind="application/json"):
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        with closing(HTTPSConnection("127.0.0.1", self._port, context=self._trust, timeout=30)) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 300:
            raise ConnectionError(text)
        return json.loads(text) if text.startswith("{") else text

    def helm(self, *arguments, **options):
        return run(
            "helm", *arguments, env={"HOME": self._folder, "KUBECONFIG": self._folder / "config"}, **options
        )

    def define(self, definition):
        self.ask("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "POST", definition)
        spec = definition["spec"]
        self.wait_for(f"/apis/{spec['group']}/v1", spec["names"]["plural"])

    def wait_for(self, path, word):
        def is_there():
            with suppress(OSError):
                return word in str(self.ask(path))

        eventually(is_there)


@contextmanager
def kubernetes(folder):
    port, token, authority, trust = (
        free_port(),
        secrets.token_hex(16),
        trustme.CA(),
        ssl.create_default_context(),
    )
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    authority.configure_trust(trust)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.private_key_pem.write_to_path(folder / "signing.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "ca.pem")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(yaml.dump(config))
    commands = {
        "etcd": f"""--unsafe-no-fsync --listen-client-urls={clients} --advertise-client-urls={clients}
            --listen-peer-urls={peers} --initial-advertise-peer-urls={peers}
            --initial-cluster=default={peers}""",
        "kube-apiserver": f"""--etcd-servers={clients} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={port} --tls-cert-file=server.pem --tls-private-key-file=server.pem
            --token-auth-file=tokens.csv --endpoint-reconciler-type=none --service-account-issuer=test
            --service-account-key-file=signing.pem --service-account-signing-key-file=signing.pem
            --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount""",
    }
    with ExitStack() as running:
        for name, flags in commands.items():
            log = running.enter_context((folder / f"{name}.log").open("w"))
            running.enter_context(
                child([program(name), *flags.split()], grace_s=1, cwd=folder, stdout=log, stderr=log)
            )
        cluster = Kubernetes(folder, port, token, trust)
        cluster.wait_for("/readyz", "ok")
        yield cluster
