"""A real S3 server on loopback: MinIO."""

import os
import shutil
import subprocess
import urllib.request
from pathlib import Path

from benchmarks.harness.graphs import wait_for
from horocast.streams.kafka.broker import free_port

USER, PASSWORD = "made-up-user", "made-up-password"


class S3Server:
    """`url` is an empty bucket. Put `env` in the environment of whatever is to reach it."""

    url = "s3://checkpoints"

    def __init__(self, folder):
        self.folder, self.address = Path(folder), f"127.0.0.1:{free_port()}"
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ENDPOINT_URL_S3": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
        }
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        if not shutil.which("minio"):
            raise FileNotFoundError("minio is not on PATH; .ci/run installs it")
        # A folder in its data is a bucket.
        (self.folder / "data" / self.url.removeprefix("s3://")).mkdir(parents=True, exist_ok=True)
        settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(self.folder)}
        log = self.folder / "minio.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                ["minio", "server", "--quiet", "--address", self.address, self.folder / "data"],
                env={"PATH": os.environ["PATH"], **settings},
                stdout=output,
                stderr=output,
            )

        def ready():
            assert self._process.poll() is None, log.read_text()
            try:
                with urllib.request.urlopen(f"http://{self.address}/minio/health/cluster"):
                    return True
            except OSError:
                return False

        wait_for(ready)

    def kill(self):
        self._process.kill()
        self._process.wait()
