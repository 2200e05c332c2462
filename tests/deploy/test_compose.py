def test_every_port_is_on_loopback(compose):
    ports = [port for service in compose["services"].values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_every_long_running_service_has_a_health_check_a_volume_and_restarts(compose):
    long_running = compose["services"].keys() - {"setup", "ntl"}
    assert long_running == {"postgres", "redis", "api-server", "scheduler", "dag-processor", "worker"}
    for service in map(compose["services"].get, long_running):
        assert service["healthcheck"]["test"]
        assert service["restart"] == "unless-stopped"
        assert any(volume["type"] == "volume" for volume in service["volumes"])


def test_no_secret_has_a_default(resolve_compose, variables):
    for name in variables:
        result = resolve_compose({**variables, name: ""})
        assert result.returncode != 0
        assert name in result.stderr


def test_docs_set_every_required_variable(checkout, variables):
    page = (checkout / "docs/deploy.md").read_text()
    assert [name for name in variables if name not in page] == []
