"""Decides from its text alone whether a scheduler's address may be used, so that a refused one is never looked up."""

from __future__ import annotations

import ipaddress
import re

from dslc.base.errors import ScriptError

LOCAL = "local"
LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(tcp|tls)://)?([\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})", re.ASCII)


def checked_address(text: str, insecure: bool) -> str:
    """The address as Dask takes it. Tasks are pickles, so whoever can tamper with the connection can run code."""
    parts = _ADDRESS.fullmatch(text.lower())
    if parts is None or not 0 < int(parts[3]) < 65536:
        raise ScriptError(
            f'--cluster: "{text}" is not the address of a scheduler', "write local, tcp://HOST:PORT or tls://HOST:PORT"
        )
    scheme, host, port = parts[1] or "tcp", LOOPBACK if parts[2] == "localhost" else parts[2], parts[3]
    if scheme != "tls" and not insecure and not _is_loopback(host):
        raise ScriptError(
            f"--cluster: {host} is not a loopback address, and the connection would not be encrypted",
            f"use tls://{host}:{port}, or pass --insecure if you trust everyone on the network",
        )
    return f"{scheme}://{host}:{port}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:  # a name, which may lead anywhere
        return False
