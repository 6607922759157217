"""Throwaway certificates, and TLS and SASL settings that mean the same to both servers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.ensembles import Settings
from harness.processes import HOST, run


@dataclass(frozen=True)
class Credential:
    certificate: Path
    key: Path
    #: Key and certificate in one file, which is ZooKeeper's PEM key store.
    key_store: Path


def issue(directory: Path, name: str, authority: Credential | None = None) -> Credential:
    """Writes or rewrites a certificate for `CN=name`. Without an authority, it is a new one."""
    made = Credential(*(directory / f"{name}.{suffix}" for suffix in ("crt", "key", "pem")))
    command: list[str | Path] = [
        *("openssl", "req", "-x509", "-noenc", "-days", "2", "-subj", f"/CN={name}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-keyout", made.key, "-out", made.certificate),
    ]
    if authority:
        names = f"subjectAltName=IP:{HOST},DNS:localhost"
        command += ["-CA", authority.certificate, "-CAkey", authority.key]
        command += ["-addext", "basicConstraints=CA:FALSE", "-addext", names]
    run(command)
    made.key_store.write_text(made.key.read_text() + made.certificate.read_text())
    return made


def tls_settings(server: Credential, authority: Credential) -> Settings:
    """A secure port that needs a client certificate from `authority`."""
    files = {"certificate": server.certificate, "key": server.key, "ca": authority.certificate}
    return Settings(
        tls=True,
        toml={"tls": {**files, "client_auth": "need"}},
        zoo_cfg={
            "ssl.keyStore.location": str(server.key_store),
            "ssl.trustStore.location": str(authority.certificate),
            "ssl.trustStore.type": "PEM",
            "client.certReload": "true",
        },
    )


def jaas_options(path: Path, section: str, entries: Mapping[str, str]) -> list[str]:
    """Writes a login file for DIGEST-MD5, and returns the JVM options that use it."""
    fields = " ".join(f'{key}="{value}"' for key, value in entries.items())
    module = "org.apache.zookeeper.server.auth.DigestLoginModule"
    path.write_text(f"{section} {{ {module} required {fields}; }};\n")
    return [f"-Djava.security.auth.login.config={path}", "-Dzookeeper.fips-mode=false"]


def sasl_settings(directory: Path, users: Mapping[str, str], *, required: bool = False) -> Settings:
    """DIGEST-MD5 for `users`, which maps names to passwords."""
    entries = {f"user_{name}": password for name, password in users.items()}
    return Settings(
        toml={"auth": {"sasl_users": users, "required": required}},
        zoo_cfg={
            "authProvider.sasl": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
            "sessionRequireClientSASLAuth": str(required).lower(),
        },
        java_options=jaas_options(directory / "server.jaas", "Server", entries),
    )
