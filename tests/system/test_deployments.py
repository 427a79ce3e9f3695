"""A redeploy keeps the operator's limits, while trust in forwarded headers belongs to the template."""

import json
import os
import shutil
import subprocess

import pytest
from processes import ROOT

TRUST = "RateLimiting__TrustForwardedForHeader"


def compose_service(tmp_path, file):
    infra = shutil.copytree(ROOT / "infra", tmp_path / "infra")
    (infra / "weir.env").write_text(
        f"RateLimiting__Enabled=false\nRateLimiting__Login__PermitLimit=10\n{TRUST}=theirs\n"
    )
    env = {**os.environ, "WEIR_HOST": "weir.example.com", "POSTGRES_PASSWORD": "p"}
    config = subprocess.check_output(["docker-compose", "-f", infra / file, "config", "--format", "json"], env=env)
    return json.loads(config)["services"]["weir"]


def rate_limiting(settings):
    return {name: value for name, value in settings.items() if name.startswith("RateLimiting")}


@pytest.mark.parametrize(("file", "trusts"), [("compose.yaml", "false"), ("compose.replicas.yaml", "true")])
def test_compose_keeps_the_operators_limits_and_decides_trust_itself(tmp_path, file, trusts):
    limits = rate_limiting(compose_service(tmp_path, file)["environment"])
    assert limits == {"RateLimiting__Enabled": "false", "RateLimiting__Login__PermitLimit": "10", TRUST: trusts}


@pytest.mark.parametrize("file", ["compose.yaml", "compose.replicas.yaml"])
def test_compose_confines_the_container(tmp_path, file):
    weir = compose_service(tmp_path, file)
    assert weir["cpus"] == 0.25
    assert int(weir["mem_limit"]) == 512 << 20
    assert weir["read_only"] is True


@pytest.mark.parametrize(("file", "has_ports"), [("compose.yaml", True), ("compose.replicas.yaml", False)])
def test_compose_publishes_a_port_only_where_it_trusts_no_proxy(tmp_path, file, has_ports):
    assert ("ports" in compose_service(tmp_path, file)) == has_ports


@pytest.fixture(scope="module")
def template():
    env = {**os.environ, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    built = subprocess.check_output(["bicep", "build", ROOT / "infra/azure/main.bicep", "--stdout"], env=env)
    return json.loads(built)


def only_resource(template, kind):
    resources = template["resources"]
    if isinstance(resources, dict):
        resources = resources.values()
    [found] = [resource for resource in resources if resource["type"] == kind]
    return found["properties"]


def test_app_service_keeps_the_operators_settings(template):
    assert "appSettings" not in only_resource(template, "Microsoft.Web/sites")["siteConfig"]
    module = only_resource(template, "Microsoft.Resources/deployments")
    existing = module["parameters"]["existing"]["value"]
    assert existing.startswith("[list(")
    assert "config/appsettings" in existing
    settings = only_resource(module["template"], "Microsoft.Web/sites/config")
    assert settings == "[union(parameters('existing'), parameters('owned'))]"


def test_app_service_decides_trust_and_no_limit(template):
    module = only_resource(template, "Microsoft.Resources/deployments")
    assert rate_limiting(module["parameters"]["owned"]["value"]) == {TRUST: "true"}


def test_the_one_container_serves_https_by_itself(tmp_path, start):
    service = compose_service(tmp_path, "compose.yaml")
    settings = {name: value for name, value in service["environment"].items() if name.startswith("Server")}
    assert "Server:Tls:Acme:Enabled = true" in start(**settings).command("config")
    targets = {port["published"]: f"0.0.0.0:{port['target']}" for port in service["ports"]}
    assert targets == {"443": settings["Server__Listen"], "80": settings["Server__Tls__RedirectFrom"]}


def test_a_redeploy_keeps_the_storage_endpoint_that_the_database_needs(template):
    subnets = {
        it["name"]: it["properties"] for it in only_resource(template, "Microsoft.Network/virtualNetworks")["subnets"]
    }
    assert subnets["database"]["serviceEndpoints"] == [{"service": "Microsoft.Storage"}]


def test_app_service_keeps_the_output_that_has_the_first_owners_link(template):
    assert only_resource(template, "Microsoft.Web/sites/config")["httpLogs"]["fileSystem"]["enabled"] is True
