"""Builds deploy/Dockerfile with buildah, and runs `serve` from it on a real broker.

It runs as the image's own user, with a read-only root, once with a folder and once with S3. No
image registry is needed: the base is made by debootstrap. It needs root, buildah, debootstrap and
minio, and with --variant cuda about 25 GB of disk.

Run it from the root: python -m benchmarks.image [--variant cuda] [--keep FOLDER]
"""

import argparse
import json
import os
import shlex
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from benchmarks.harness import graphs
from benchmarks.harness.s3 import S3Server
from horocast.streams.kafka.broker import LocalBroker

ROOT = Path(__file__).parents[1]
CERTIFICATES = "/etc/ssl/host.pem"
PERIODS = 4


class Buildah:
    """Keeps its images in a folder, and needs nothing of the kernel but chroot."""

    def __init__(self, folder):
        places = f"--root={folder / 'images'}", f"--runroot={folder / 'run'}"
        self._command = ["buildah", *places, "--storage-driver=vfs"]

    def __call__(self, *arguments):
        command = [*self._command, *map(str, arguments)]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"{done.stdout}{shlex.join(command)} failed")
        return done.stdout.strip()


def make_base(buildah):
    container = buildah("from", "scratch")
    root = buildah("mount", container)
    packages = "--include=python3,python3-pip,ca-certificates"
    command = ["debootstrap", "--variant=minbase", packages, "bookworm", root]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    # The build trusts the certificates that this machine does.
    shutil.copy(ssl.get_default_verify_paths().cafile, root + CERTIFICATES)
    trust = (f"--env={name}={CERTIFICATES}" for name in ("PIP_CERT", "SSL_CERT_FILE"))
    buildah("config", *trust, container)
    buildah("commit", "--rm", "--quiet", container, "base")


def build(buildah, variant):
    cache = subprocess.check_output([find_uv_bin(), "cache", "dir"], text=True).strip()
    Path(cache).mkdir(parents=True, exist_ok=True)
    buildah(
        *("build", "--isolation=chroot", "--pull-never", "--tag=horocast"),
        *("--build-arg=BASE=localhost/base", f"--build-arg=VARIANT={variant}"),
        f"--volume={cache}:/root/.cache/uv",
        f"--file={ROOT / 'deploy/Dockerfile'}",
        ROOT,
    )


def launcher(root, config, folder, variables):
    """What a container runtime does, with the mounts that the chart gives a pod."""
    script = [f"mount --bind {root} {root}", f"mount -o remount,bind,ro {root}"]
    script += [f"mount --rbind /{name} {root}/{name}" for name in ("dev", "proc", "sys")]
    for name in ("cache", "tmp", *(["state"] if "HOROCAST_STATE" not in variables else [])):
        (volume := folder / name).mkdir(exist_ok=True)
        shutil.chown(volume, *map(int, config["User"].split(":")))
        script.append(f"mount --bind {volume} {root}/{name}")
    environment = [*config["Env"], *(f"{name}={value}" for name, value in variables.items())]
    inside = ["env", "--ignore-environment", f"--chdir={config['WorkingDir']}", *environment]
    script.append(f'exec chroot --userspec={config["User"]} {root} {shlex.join(inside)} "$@"')
    return ["unshare", "--mount", "sh", "-ec", "\n".join(script), "sh"]


def check(graph, command, config):
    """It forecasts, stops cleanly, and goes on in a new container."""
    written = subprocess.run([*command, "touch", "/var/tmp/x"], capture_output=True, text=True)
    assert "Read-only file system" in written.stderr, written.stderr
    graph.create("events")
    for start in (0, PERIODS):
        arguments = [*config["Entrypoint"], *config["Cmd"], *graph.flags, "--interval=1"]
        with (log := graph.folder / f"{graph.prefix}-{start}.log").open("wb") as output:
            served = [*command, *arguments, "--http=127.0.0.1:0"]
            process = subprocess.Popen(served, stdout=output, stderr=output)
        try:
            times = range(start, start + PERIODS)
            events = [{"source": n, "target": n % 7, "time": t} for t in times for n in range(50)]
            graph.produce([*events, {"op": "tick", "time": times.stop}])
            graphs.wait_for(lambda p=process, n=times.stop: _closed(graph, p, n), seconds=1800)
            assert process.poll() is None, log.read_text()
            assert os.stat(f"/proc/{process.pid}").st_uid == 10001
            process.terminate()
            assert process.wait(120) == 0, log.read_text()
        finally:
            process.kill()
    summaries = graph.values("periods")
    assert [summary["events"] for summary in summaries] == [50] * 2 * PERIODS
    assert len(graph.values("forecasts")) == sum(each["next_forecasts"] for each in summaries) > 0
    print(f"{graph.prefix}: {len(summaries)} periods, the last with MRR {summaries[-1]['mrr']}")


def _closed(graph, process, periods):
    with graph.admin() as admin:
        begun = graph.topic("periods") in admin.list_topics()
    return process.poll() is not None or (begun and len(graph.records("periods")) >= periods)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--keep", type=Path, help="keep the images here, and use those it has")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        buildah = Buildah(given.keep or folder)
        images = buildah("images", "--format={{.Name}}").split()
        if "localhost/base" not in images:
            make_base(buildah)
        if "localhost/horocast" not in images:
            build(buildah, given.variant)
        config = json.loads(buildah("inspect", "--type=image", "horocast"))["OCIv1"]["config"]
        container = buildah("from", "--pull-never", "horocast")
        root = buildah("mount", container)
        with LocalBroker(0, folder / "kafka") as broker, S3Server(folder / "s3") as s3:
            for name, variables in (("folder", {}), ("s3", s3.env | {"HOROCAST_STATE": s3.url})):
                with graphs.Graph(broker.address, name, folder) as graph:
                    check(graph, launcher(root, config, folder, variables), config)
        buildah("rm", container)


if __name__ == "__main__":
    main()
