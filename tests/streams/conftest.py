import shutil

import pytest

from benchmarks.harness.s3 import S3Server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """One S3Server for all tests. This process, and those that it starts, reach it alone."""
    if not shutil.which("minio"):
        pytest.skip("minio is not on PATH; .ci/run installs it")
    with S3Server(tmp_path_factory.mktemp("s3")) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        patch.delenv("AWS_SESSION_TOKEN", raising=False)
        yield server
