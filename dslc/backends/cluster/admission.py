"""Keeps all but its own run out of the local cluster. Tasks are pickles, and any user can reach a port on loopback.

Every connection is TLS, and both of its ends must hold a key that is made for the run and kept in a private folder.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from distributed import Security

from dslc.base.extras import optional_module

_ROLES = ("client", "scheduler", "worker")


def make_credentials(folder: Path) -> None:
    optional_module("cryptography", "cluster", "running on a cluster")
    made = Security.temporary()
    for name, content in (("certificate.pem", made.tls_client_cert), ("key.pem", made.tls_client_key)):
        (folder / name).touch(mode=0o600)
        (folder / name).write_text(content)


def credentials_in(folder: Path) -> Security:
    certificate, key = str(folder / "certificate.pem"), str(folder / "key.pem")
    files = {f"tls_{role}_cert": certificate for role in _ROLES} | {f"tls_{role}_key": key for role in _ROLES}
    return Security(require_encryption=True, tls_ca_file=certificate, **files)


class WithoutHttp:
    """Dask's scheduler and workers open an HTTP port that asks for no key, even with the dashboard turned off."""

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        pass
