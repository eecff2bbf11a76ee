"""Starting weights from a model hub that misbehaves. The hub and the proxy are one server on loopback."""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

CONTENT = bytes(1000)
# The hub's client reads its address when it is imported, so it gets a process of its own.
FETCH = """
import json, sys, time
from bench.errors import InputError
from bench.training.weights import start
from bench.workspace import Workspace

def outcome(name):
    try:
        return start.fetch(f"hf:{name}", Workspace()).stat().st_size
    except InputError as error:
        return str(error)

time.sleep = lambda seconds: None  # between the client's own attempts
print(json.dumps({name: outcome(name) for name in sys.argv[1:]}))
"""


class Hub(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.requests.append(self.path)
        self.send_error(403)

    def do_HEAD(self):
        self.server.requests.append(self.path)
        if "/forbidden/" in self.path:
            self.send_error(403)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        if "/login-page/" not in self.path:
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", '"abc"')
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT[:10] if "/cut/" in self.path else CONTENT)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def fetch(folder, names, **settings):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    kept = {name: value for name, value in kept.items() if not name.lower().endswith("_proxy")}
    environment = kept | {"HF_HOME": str(folder)} | settings
    done = subprocess.run([sys.executable, "-c", FETCH, *names], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_a_failed_download_is_explained_and_a_cached_file_needs_no_network(hub, tmp_path):
    address = f"127.0.0.1:{hub.server_port}"
    failing = ["our/cut", "our/forbidden", "our/login-page", "not a name"]
    outcomes = fetch(tmp_path, ["our/whole", *failing], HF_ENDPOINT=f"http://{address}")
    assert outcomes["our/whole"] == len(CONTENT)
    for name in failing:
        assert outcomes[name].startswith(f"Could not get {name} from the Hugging Face Hub (")
        assert "--set weights=FILE" in outcomes[name] and "\n" not in outcomes[name]

    behind_proxy = {"HF_ENDPOINT": f"https://{address}", "https_proxy": f"http://{address}"}
    hub.requests.clear()
    assert fetch(tmp_path, ["our/whole"], **behind_proxy) == {"our/whole": len(CONTENT)}
    assert hub.requests == []
    assert "(ProxyError: " in fetch(tmp_path, ["our/cut"], **behind_proxy)["our/cut"]
