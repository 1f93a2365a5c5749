"""A loopback server that stands in for openslr.org and huggingface.co."""

import hashlib
import io
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from huggingface_hub import constants

from spkcore.corpus.download import LIBRISPEECH_SUBSETS
from spkcore.storage.archive import load_record, save_record
from spkcore.workspace.jobs import STATUS_FILE, TASK_FILE, JobStatus, TaskRecord
from spkcore.workspace.worker import run_job


class RequestHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.files.get(self.path.partition("?")[0].replace("%2B", "+"))
        self.send_response(404 if content is None else 200)
        content = content or b""
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


class DownloadServer(ThreadingHTTPServer):
    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.monkeypatch = monkeypatch

    def add_repository(self, repository, files):
        listing = [{"type": "file", "path": name, "size": len(content), "oid": ""} for name, content in files.items()]
        self.files[f"/api/models/{repository}/tree/main"] = json.dumps(listing).encode()
        for revision in ("main", "0" * 40):
            self.files |= {f"/{repository}/resolve/{revision}/{name}": content for name, content in files.items()}

    def add_librispeech(self, subset, files):
        """Serve an archive of `files`, whose names are relative to LibriSpeech/, and register its checksum."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=0) as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(f"LibriSpeech/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        self.files[f"/{subset}.tar.gz"] = buffer.getvalue()
        self.monkeypatch.setitem(LIBRISPEECH_SUBSETS, subset, hashlib.sha256(buffer.getvalue()).hexdigest())


@contextmanager
def serve_downloads(monkeypatch, cache_directory):
    """Yield a `DownloadServer`, which receives every download of this process and of those that it starts."""
    with DownloadServer(monkeypatch) as server:
        for name in ("SPKCORE_LIBRISPEECH_URL", "HF_ENDPOINT"):
            monkeypatch.setenv(name, server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_CACHE", str(cache_directory))
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache_directory))
        monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def list_librispeech_files(subset, labels):
    """Return the recordings of a label table in LibriSpeech's layout, for `add_librispeech`."""
    files = {}
    for index, row in enumerate(labels.itertuples()):
        files[f"{subset}/{row.speaker}/{row.session}/{index}.wav"] = Path(row.path).read_bytes()
    return files


def run_job_in_process(workspace, name, task):
    """Run a job as its worker would, but with this process's checksums. Return its final status."""
    with workspace.jobs.create_entry(name) as job:
        save_record(job.directory / TASK_FILE, TaskRecord(task))
    run_job(workspace, job)
    return load_record(job.directory / STATUS_FILE, JobStatus)
