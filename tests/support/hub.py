"""A stand-in for the Hub's dataset API on loopback, written from what huggingface_hub's client sends and reads."""

import base64
import contextlib
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_" + "s3cret" * 6
USER = "ann"


@dataclass
class Dataset:
    private: bool = True
    files: dict = field(default_factory=dict)
    commits: int = 0

    @property
    def sha(self):
        return f"{self.commits + 1:040x}"


def blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.datasets = {}
        # By a part of the path: what the next such requests get. A status, "drop", or "drop after" doing the work.
        self.faults = {}

    @property
    def environment(self):
        return {"HF_ENDPOINT": self.url, "HF_TOKEN": TOKEN}


@contextlib.contextmanager
def stand_in():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        yield hub
        hub.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        path, hub = unquote(urlsplit(self.path).path), self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = next((faults.pop(0) for part, faults in hub.faults.items() if part in path and faults), None)
        if fault == "drop":
            return
        status, content, headers = (
            (fault, b"<html>No.</html>", {}) if isinstance(fault, int) else self._answer(path, body)
        )
        if fault == "drop after":
            return
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_POST = do_HEAD = do_GET

    def _answer(self, path, body):
        hub, signed_in = self.server, self.headers.get("Authorization") == f"Bearer {TOKEN}"
        found = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/(\w+)/[^/]+(?:/(.+))?)?", path)
        dataset = hub.datasets.get(found[1]) if found else None
        if not signed_in and (self.command == "POST" or dataset is None or dataset.private):
            return 401, {"error": "Invalid credentials"}, {}
        if path == "/api/whoami-v2":
            return 200, {"name": USER}, {}
        if path == "/api/validate-yaml":
            return 200, {}, {}
        if path == "/api/repos/create":
            asked = json.loads(body)
            repo = f"{asked['organization']}/{asked['name']}"
            status = 409 if repo in hub.datasets else 200
            hub.datasets.setdefault(repo, Dataset(asked["visibility"] == "private"))
            return status, {"url": f"{hub.url}/datasets/{repo}"}, {}
        if dataset is None:
            return 404, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"}
        return self._of_dataset(found[1], dataset, found[2], found[3], body)

    def _of_dataset(self, repo, dataset, action, file, body):
        files = dataset.files
        if action == "tree":
            return (
                200,
                [
                    {"type": "file", "path": name, "size": len(data), "oid": blob_id(data)}
                    for name, data in files.items()
                ],
                {},
            )
        if action == "resolve":
            return 200, files[file], {"ETag": f'"{blob_id(files[file])}"', "X-Repo-Commit": dataset.sha}
        if action == "preupload":
            modes = [
                {"path": item["path"], "uploadMode": "regular", "shouldIgnore": False}
                for item in json.loads(body)["files"]
            ]
            return 200, {"files": modes}, {}
        if action == "commit":
            header, *lines = (json.loads(line)["value"] for line in body.splitlines())
            if header.get("parentCommit", dataset.sha) != dataset.sha:
                return 412, {"error": "A commit has happened since"}, {}
            files |= {line["path"]: base64.b64decode(line["content"]) for line in lines}
            dataset.commits += 1
            return (
                200,
                {"commitOid": dataset.sha, "commitUrl": f"{self.server.url}/datasets/{repo}/commit/{dataset.sha}"},
                {},
            )
        return 200, {"id": repo, "sha": dataset.sha, "private": dataset.private}, {}
