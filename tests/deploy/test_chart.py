import json
import re

import pytest
import yaml

from benchmarks.harness.programs import DEPLOY, output, parse, run

CHART = DEPLOY / "helm/horocast"
EVERYTHING = {
    "settings": {
        "security-protocol": "SASL_SSL",
        "sasl-mechanism": "SCRAM-SHA-512",
        "sasl-username": "a: $(ORDINAL) #b",
        "id-window": 5_000_000,
        "events-topic": ["orders", "views"],
        "frozen": True,
    },
    "secretFiles": {
        "sasl-password-file": {"name": "kafka-user", "key": "password"},
        "http-token-file": {"name": "page", "key": "token"},
    },
    "walker": {"shards": 3},
    "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
    "envFrom": [{"secretRef": {"name": "s3"}}],
    "serviceAccountName": "bucket-user",
    "runtimeClassName": "gvisor",
    "embedder": {"shards": 2, "gpu": True, "runtimeClassName": "nvidia"},
    "forecaster": {
        "shards": 2,
        "settings": {"top": 20, "frozen": False},
        "env": [{"name": "HOROCAST_THREADS", "value": 3}],
    },
    **{name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboard")},
}


def render(values):
    text = output("helm", "template", "shop", CHART, "--values=-", input=json.dumps(values))
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(text)}


@pytest.fixture(scope="module")
def rendered():
    return render(EVERYTHING)


def pod(rendered, role):
    return rendered["StatefulSet", f"shop-horocast-{role}"]["spec"]["template"]["spec"]


def started(rendered):
    """What each pod would run with, once Kubernetes has expanded its arguments."""
    pods = {}
    for (kind, _), item in rendered.items():
        for ordinal in range(item["spec"]["replicas"] if kind == "StatefulSet" else 0):
            (container,) = item["spec"]["template"]["spec"]["containers"]
            variables = {variable["name"]: "2" for variable in container["env"]}
            spelled = {"$$": "$", "$(ORDINAL)": str(ordinal)}
            arguments = [
                re.sub(r"\$\$|\$\(\w+\)", lambda found, to=spelled: to[found[0]], argument)
                for argument in container["args"]
            ]
            values = parse(arguments, variables)
            pods[*values["role"], values["shard"]] = values
    return pods


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_helm_lint_passes(values):
    said = output("helm", "lint", "--strict", CHART, "--values=-", input=json.dumps(values))
    assert "0 chart(s) failed" in said


def test_the_defaults_run_each_role_once():
    assert set(started(render({}))) == {
        (role, "0/1") for role in ("intake", "walker", "embedder", "forecaster")
    }


def test_shards_come_from_ordinals_and_settings_arrive_as_written(rendered):
    pods = started(rendered)
    assert sorted(shard for role, shard in pods if role == "walker") == ["0/3", "1/3", "2/3"]
    intake, forecaster = pods["intake", "0/1"], pods["forecaster", "1/2"]
    assert intake["sasl_username"] == EVERYTHING["settings"]["sasl-username"]
    assert (intake["id_window"], intake["events_topic"]) == (5_000_000, ("orders", "views"))
    assert (intake["top"], intake["frozen"]) == (10, True)
    assert (forecaster["top"], forecaster["frozen"]) == (20, False)


def test_the_page_is_the_first_forecaster_s(rendered):
    selector = rendered["Service", "shop-horocast-page"]["spec"]["selector"]
    template = rendered["StatefulSet", "shop-horocast-forecaster"]["spec"]["template"]
    assert selector == template["metadata"]["labels"] | {"apps.kubernetes.io/pod-index": "0"}


def test_only_the_roles_that_ask_get_a_gpu(rendered):
    assert {key for key, values in started(rendered).items() if values["device"] == "cuda"} == {
        ("embedder", "0/2"),
        ("embedder", "1/2"),
    }
    (embedder,), (walker,) = (pod(rendered, role)["containers"] for role in ("embedder", "walker"))
    assert embedder["image"].endswith("-cuda")
    assert embedder["resources"]["limits"] == {"nvidia.com/gpu": 1}
    assert "limits" not in walker["resources"]


def test_secrets_are_mounted_by_reference(rendered):
    spec = pod(rendered, "intake")
    mounts = {mount["name"]: mount["mountPath"] for mount in spec["containers"][0]["volumeMounts"]}
    (volume,) = (volume for volume in spec["volumes"] if "projected" in volume)
    files = {
        f"{mounts[volume['name']]}/{item['path']}": (source["secret"]["name"], item["key"])
        for source in volume["projected"]["sources"]
        for item in source["secret"]["items"]
    }
    intake = started(rendered)["intake", "0/1"]
    assert files[intake["sasl_password_file"]] == ("kafka-user", "password")
    assert str(intake["state"]) == mounts["state"]


def test_the_monitor_finds_every_role_and_the_rules_are_the_tested_ones(rendered):
    name = "shop-horocast"
    monitor, service = rendered["ServiceMonitor", name]["spec"], rendered["Service", name]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    for (kind, _), item in rendered.items():
        if kind == "StatefulSet":
            labels = item["spec"]["template"]["metadata"]["labels"]
            assert service["spec"]["selector"].items() <= labels.items()
    rules = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
    assert rendered["PrometheusRule", name]["spec"] == rules
    dashboard = (DEPLOY / "grafana/dashboard.json").read_text()
    assert rendered["ConfigMap", name]["data"] == {"horocast.json": dashboard}


def sets(rendered):
    return [item["spec"] for (kind, _), item in rendered.items() if kind == "StatefulSet"]


def test_state_in_s3_needs_no_volumes(rendered):
    assert all(spec["volumeClaimTemplates"] for spec in sets(rendered))
    rendered = render({"settings": {"state": "s3://bucket/shop"}})
    assert {values["state"] for values in started(rendered).values()} == {"s3://bucket/shop"}
    for spec in sets(rendered):
        assert "volumeClaimTemplates" not in spec
        (container,), volumes = map(spec["template"]["spec"].get, ("containers", "volumes"))
        assert all("emptyDir" in volume for volume in volumes)
        assert [each["name"] for each in container["volumeMounts"]] == [v["name"] for v in volumes]


def test_a_role_s_variables_and_runtime_class_override_the_common_ones(rendered):
    def variables(role):
        (container,) = pod(rendered, role)["containers"]
        assert container["envFrom"] == EVERYTHING["envFrom"]
        found = {each["name"]: each.get("value") for each in container["env"]}
        assert len(found) == len(container["env"])
        return found

    common = {"ORDINAL": None, "HOROCAST_THREADS": None, "AWS_REGION": "eu-west-1"}
    assert variables("walker") == common
    assert variables("forecaster") == common | {"HOROCAST_THREADS": "3"}
    assert variables("embedder") == common | {"LD_LIBRARY_PATH": "/usr/local/nvidia/lib64"}
    classes = [pod(rendered, role)["runtimeClassName"] for role in ("walker", "embedder")]
    assert classes == ["gvisor", "nvidia"]
    assert pod(rendered, "intake")["serviceAccountName"] == "bucket-user"
    assert "runtimeClassName" not in pod(render({}), "intake")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("settings.sasl-password=hunter2", "put sasl-password-file in secretFiles"),
        ("intake.replicas=2", "a graph has one intake"),
        ("walker.shards=0", "walker.shards must be at least 1"),
    ],
)
def test_mistakes_are_refused(mistake, said):
    done = run("helm", "template", CHART, "--set", mistake)
    assert done.returncode and said in done.stderr
