import json
import os
import re
import tomllib

import pytest
import yaml

from benchmarks.harness.programs import DEPLOY, ROOT, output, parse
from horocast.streams.kafka.settings import ROLES


@pytest.fixture(scope="module", params=[(), ("--profile", "gpu")], ids=["default", "gpu"])
def services(request):
    arguments = ["--file", DEPLOY / "compose.yaml", *request.param, "config", "--format", "json"]
    config = output("docker-compose", *arguments, env={"PATH": os.environ["PATH"]})
    return json.loads(config)["services"]


def commands(services):
    return {
        name: parse(service["command"], service.get("environment", {}))
        for name, service in services.items()
        if service["image"].startswith("horocast:")
    }


def roles(services):
    return {name: values for name, values in commands(services).items() if "role" in values}


def test_every_shard_of_every_role_runs_once_and_is_restarted(services):
    served = roles(services)
    for role in ROLES:
        shards = sorted(values["shard"] for values in served.values() if values["role"] == (role,))
        assert shards and shards == [f"{i}/{len(shards)}" for i in range(len(shards))]
    for name, values in served.items():
        assert services[name]["restart"] == "unless-stopped"
        assert [volume["target"] for volume in services[name]["volumes"]] == [str(values["state"])]


def test_the_commands_name_a_listener_that_kafka_advertises(services):
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    for values in commands(services).values():
        assert f"://{values['broker']}," in advertised


def test_the_default_has_the_demo_and_the_gpu_profile_has_a_gpu(services):
    on_gpu = [name for name, values in roles(services).items() if values["device"] == "cuda"]
    assert ("demo" in services) != bool(on_gpu)
    for service in map(services.get, on_gpu):
        assert service["build"]["args"] == {"VARIANT": "cuda"}
        assert service["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4


def test_the_page_has_no_token_that_others_could_know(services):
    assert roles(services)["forecaster"]["http_token"] is None


def test_mounted_files_exist(services):
    volumes = [volume for service in services.values() for volume in service.get("volumes", ())]
    sources = [volume["source"] for volume in volumes if volume["type"] == "bind"]
    assert sources and all(map(os.path.exists, sources))


def test_prometheus_scrapes_every_role(services):
    (job,) = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    addresses = set()
    for name, values in roles(services).items():
        (host,) = (services[name]["networks"]["default"] or {}).get("aliases", [name])
        addresses.add(values["http"].replace("0.0.0.0", host))
    assert set(job["static_configs"][0]["targets"]) == addresses


def test_the_image_is_not_root_and_is_given_all_that_the_wheel_needs():
    assert re.findall(r"^USER (\d+)", (DEPLOY / "Dockerfile").read_text(), re.M) == ["10001"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    links = [path for name in packages for path in (ROOT / name).rglob("*") if path.is_symlink()]
    needed = {*packages, project["project"]["readme"], *project["project"]["license-files"]}
    needed |= {str(link.resolve().relative_to(ROOT.resolve())) for link in links}
    assert needed <= set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
