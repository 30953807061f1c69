"""What is in deploy/, each part checked by its own validator."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from shared.cases.disk import Disk
from shared.settings import Settings
from shared.stages import STAGES
from tests.support.front_doors import FrontDoors
from tests.support.programs import program
from tests.support.scans import encoded, head

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "deploy/monitoring"


def test_compose_runs_every_service_with_one_settings_file_and_publishes_two():
    command = [program("docker-compose"), "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
    compose = json.loads(subprocess.check_output(command))
    services = compose["services"]
    for name in (*STAGES, "web"):
        assert services[name]["command"] == ["readroom", "run", name]
        assert "/etc/readroom" in [volume["target"] for volume in services[name]["volumes"]]
    published = {name: service["ports"][0]["host_ip"] for name, service in services.items() if "ports" in service}
    assert published == {"dicom": "127.0.0.1", "web": "127.0.0.1"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"image", "secrets"}
    assert [name for name, service in services.items() if "build" in service] == ["image"]
    for name in (*STAGES, "dicom", "web"):
        assert (services[name]["image"], services[name]["pull_policy"]) == (services["image"]["image"], "never")
        assert "image" in services[name]["depends_on"]
    assert all(re.search(r":.*\d", service["image"]) for service in services.values())
    [caller] = Settings(config=ROOT / "deploy/settings/readroom.toml").allowed_callers
    assert caller.host == compose["networks"]["default"]["ipam"]["config"][0]["gateway"]


def test_generated_secrets_are_settings_and_are_kept(tmp_path):
    def generated():
        subprocess.run(["sh", ROOT / "deploy/make-secrets.sh", tmp_path], check=True)
        return Settings(_secrets_dir=tmp_path)

    first = generated()
    assert f":{(tmp_path / 'postgres-password').read_text()}@postgres" in first.database
    assert len(first.api_token.get_secret_value()) == 48
    assert generated() == first


def test_the_manifests_are_valid_and_each_worker_scales_on_its_own_queue():
    built = subprocess.check_output([program("kustomize"), "build", ROOT / "deploy/kubernetes"])
    scaled, commands = {}, {}
    for resource in yaml.safe_load_all(built):
        spec = resource.get("spec")
        if resource["kind"] == "ScaledObject":  # KEDA's schema comes only with KEDA
            scaled[spec["scaleTargetRef"]["name"]] = spec["triggers"][0]["metadata"]["listName"]
            continue
        kubernetes_validate.validate(resource, "1.37", strict=True)
        if resource["kind"] == "Deployment":
            [container] = spec["template"]["spec"]["containers"]
            assert {"image", "readinessProbe"} <= container.keys()
            commands[resource["metadata"]["name"]] = container.get("command")
    assert scaled == {stage: stage for stage in STAGES}
    assert all(commands[name] == ["readroom", "run", name] for name in (*STAGES, "web"))
    assert Settings(config=ROOT / "deploy/kubernetes/readroom.toml").allowed_callers


@pytest.fixture
def metrics(tmp_path):
    with FrontDoors(tmp_path) as doors, pytest.MonkeyPatch.context() as patch:
        patch.setattr("shared.cases.listing.SORTING_WAIT_S", 0)
        filling = Disk(free_bytes=10**11, total_bytes=10**12, days_left=12.0)  # or the days left have no metric
        patch.setattr("shared.cases.status.disk_of", lambda *_: filling)
        doors.upload({"a.dcm": encoded(head(heights_mm=(5,))[0])})
        return doors.http.get("/metrics").text


def test_rules_and_panels_use_only_metrics_that_exist(metrics):
    used = {name for path in MONITORING.iterdir() for name in re.findall(r"readroom_\w+", path.read_text())}
    assert used <= set(re.findall(r"# TYPE (\w+)", metrics))
    assert 'readroom_queue_depth{stage="ingestion"} 1.0' in metrics


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Debian's prometheus package")
def test_promtool_accepts_the_metrics_rules_and_panels(metrics, tmp_path):
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    rules = [{"record": f"panel{panel['id']}", "expr": panel["targets"][0]["expr"]} for panel in panels]
    (tmp_path / "panels.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    for arguments in (
        ["check", "metrics"],
        ["check", "config", "--syntax-only", "prometheus.yml"],
        ["check", "rules", "alerts.yml", tmp_path / "panels.yml"],
        ["test", "rules", "alerts-test.yml"],
    ):
        subprocess.run(["promtool", *arguments], input=metrics, text=True, cwd=MONITORING, check=True)
