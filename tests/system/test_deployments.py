"""A redeploy keeps the operator's limits, while trust in forwarded headers belongs to the template."""

import json
import os
import shutil
import subprocess

import pytest
from processes import ROOT

TRUST = "RateLimiting__TrustForwardedForHeader"


@pytest.mark.parametrize(("file", "trusts"), [("compose.yaml", "false"), ("compose.replicas.yaml", "true")])
def test_compose(tmp_path, file, trusts):
    infra = shutil.copytree(ROOT / "infra", tmp_path / "infra")
    (infra / "weir.env").write_text(
        f"RateLimiting__Enabled=false\nRateLimiting__Login__PermitLimit=10\n{TRUST}=theirs\n"
    )
    env = {**os.environ, "WEIR_HOST": "weir.example.com", "POSTGRES_PASSWORD": "p"}
    weir = json.loads(
        subprocess.check_output(["docker-compose", "-f", infra / file, "config", "--format", "json"], env=env)
    )["services"]["weir"]
    limits = {name: value for name, value in weir["environment"].items() if name.startswith("RateLimiting")}
    assert limits == {"RateLimiting__Enabled": "false", "RateLimiting__Login__PermitLimit": "10", TRUST: trusts}
    assert (weir["cpus"], int(weir["mem_limit"]), weir["read_only"], "ports" in weir) == (
        0.25,
        512 << 20,
        True,
        trusts == "false",
    )


def test_app_service():
    env = {**os.environ, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    template = json.loads(
        subprocess.check_output(["bicep", "build", ROOT / "infra/azure/main.bicep", "--stdout"], env=env)
    )

    def only(template, kind):
        resources = template["resources"]
        [found] = [
            it for it in (resources.values() if isinstance(resources, dict) else resources) if it["type"] == kind
        ]
        return found["properties"]

    assert "appSettings" not in only(template, "Microsoft.Web/sites")["siteConfig"]
    module = only(template, "Microsoft.Resources/deployments")
    existing, owned = (module["parameters"][name]["value"] for name in ["existing", "owned"])
    assert existing.startswith("[list(") and "config/appsettings" in existing
    assert {name: value for name, value in owned.items() if name.startswith("RateLimiting")} == {TRUST: "true"}
    assert (
        only(module["template"], "Microsoft.Web/sites/config") == "[union(parameters('existing'), parameters('owned'))]"
    )
