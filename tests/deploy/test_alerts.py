from pathlib import Path

import yaml

from benchmarks.harness.programs import DEPLOY, ROOT, output

CASES = Path(__file__).with_name("alerts.yml")


def test_the_configuration_and_its_rules_are_sound():
    assert "rules found" in output(
        "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml"
    )


def test_alerts_fire_when_they_should_and_only_then():
    assert "SUCCESS" in output("promtool", "test", "rules", CASES)


def test_every_alert_is_tested_documented_and_says_what_to_do():
    (group,) = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    for rule in group["rules"]:
        assert rule["annotations"]["action"]
        assert rule["alert"] in CASES.read_text()
        assert rule["alert"] in (ROOT / "docs/monitoring.md").read_text()
