"""Java, and Kafka's jars, for the local broker."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from horocast.streams.errors import HorocastError

_POM = Path(__file__).with_name("pom.xml")

log = logging.getLogger(__name__)


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', said)
    if not java or not version or int(version[1]) < 17:
        found = f"{java} is older" if version else f"{'JAVA_HOME' if home else 'PATH'} has none"
        raise HorocastError(
            f"the local broker needs Java 17 or later, and {found}; install it"
            " (`apt install default-jre-headless` or `brew install openjdk`)"
        )
    return java


def fetch_jars() -> Path:
    """The folder of Kafka's jars, which Maven fills on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "horocast"
    jars = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if jars.is_dir():
        return jars
    maven = shutil.which("mvn")
    if not maven:
        raise HorocastError(
            "the local broker needs Maven (mvn) to fetch Apache Kafka once; install it"
            " (`apt install maven` or `brew install maven`)"
        )
    log.warning("Fetching Apache Kafka with Maven, once, into %s", jars)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            shutil.copy(_POM, work)
            command = [maven, "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            done = subprocess.run(command, cwd=work, capture_output=True, text=True)
            if done.returncode:
                said = (done.stdout + done.stderr).strip().partition("\n")[0]
                raise HorocastError(f"Maven could not fetch Apache Kafka: {said}")
            Path(work, "jars").rename(jars)
    except OSError as error:
        # Another process may have fetched them meanwhile.
        if not jars.is_dir():
            raise HorocastError(f"cannot keep Kafka's jars in {cache}: {error}") from None
    return jars
