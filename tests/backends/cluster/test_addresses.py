"""An address is judged by its text. Nothing here may open a socket or look up a name."""

import socket

import pytest

from dslc.backends.cluster.address import checked_address
from dslc.backends.cluster.connection import Cluster
from dslc.base.config import Config
from dslc.base.errors import ScriptError

ELSEWHERE = ["192.0.2.1:8786", "tcp://scheduler.invalid:8786", "[2001:db8::1]:8786", "127.0.0.1.invalid:1", "0.0.0.0:1"]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Should a refusal ever be missing, the attempt ends here."""
    monkeypatch.setattr("dslc.backends.cluster.connection.optional_module", lambda *_: pytest.fail("went on to Dask"))
    for name in ("getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("looked up a name"))


@pytest.mark.parametrize("address", ELSEWHERE)
def test_an_address_off_loopback_needs_tls_or_insecure(dslc, address):
    with pytest.raises(ScriptError, match="is not a loopback address"):
        Cluster(Config(cluster=address))
    outcome = dslc.script('print("ran")', "--cluster", address)
    assert (outcome.status, outcome.out) == (1, "")
    assert "--insecure" in outcome.err
    plain = address.removeprefix("tcp://")
    assert checked_address(address, insecure=True) == f"tcp://{plain}"
    assert checked_address(f"tls://{plain}", insecure=False) == f"tls://{plain}"


@pytest.mark.parametrize(
    ("address", "meant"),
    [("localhost:8786", "127.0.0.1:8786"), ("TCP://127.0.0.2:1", "127.0.0.2:1"), ("[::1]:80", "[::1]:80")],
)
def test_loopback_needs_neither(address, meant):
    assert checked_address(address, insecure=False) == f"tcp://{meant}"


@pytest.mark.parametrize("address", ["", "host", ":8786", "inproc://a:1", "ws://a:1", "127.0.0.1:0", "a@127.0.0.1:1"])
def test_anything_else_is_no_address(address):
    with pytest.raises(ScriptError, match="is not the address of a scheduler"):
        checked_address(address, insecure=True)


def test_a_settings_file_cannot_waive_encryption(dslc, tmp_path):
    (tmp_path / "dslc.toml").write_text("insecure = true")
    assert "unknown setting insecure" in dslc.script("print(1)").err


def test_an_empty_address_is_refused_before_the_script_runs(dslc):
    outcome = dslc.script('print("ran")', "--cluster", "")
    assert outcome.status == 1 and outcome.out == ""
