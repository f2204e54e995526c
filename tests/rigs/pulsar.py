"""A real Apache Pulsar broker, standalone. Retention is left at its defaults, and every write is synced."""

import base64
import hmac
import http.client
import json
import os
import subprocess
import urllib.request
from pathlib import Path

from tests.rigs import pulsar_jars
from tests.rigs.service import HOST, Service, free_port

SUPERUSER = "admin"
_OPENED = (
    "java.base/java.io",
    "java.base/java.nio",
    "java.base/java.util.zip",
    "java.base/jdk.internal.misc",
    "java.base/jdk.internal.platform",
    "java.base/sun.net",
    "java.management/sun.management",
    "jdk.management/com.sun.management.internal",
)
_JVM_FLAGS = (
    "-Xms256m",
    "-Xmx768m",
    "-XX:MaxDirectMemorySize=768m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Djava.net.preferIPv4Stack=true",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "-Dlog4j2.disableJmx=true",
    *(f"--add-opens={package}=ALL-UNNAMED" for package in _OPENED),
)
_SETTINGS = {
    "clusterName": "standalone",
    "bindAddress": HOST,
    "advertisedAddress": HOST,
    # The bookie ignores bindAddress.
    "listeningInterface": "lo" if os.uname().sysname == "Linux" else "lo0",
    "allowLoopback": "true",
    # After SIGKILL the broker can miss the bookie's new registration for a minute. Its id is its address anyway.
    "bookkeeper_bookieAddressResolverEnabled": "false",
    "allowEphemeralPorts": "true",  # Without this it ignores --bookkeeper-port.
    "managedLedgerDefaultEnsembleSize": 1,
    "managedLedgerDefaultWriteQuorum": 1,
    "managedLedgerDefaultAckQuorum": 1,
    "loadManagerClassName": "org.apache.pulsar.broker.loadbalance.NoopLoadManager",
    "loadBalancerEnabled": "false",
    "ledgerStorageClass": "org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage",
    "dbStorage_writeCacheMaxSizeMb": 64,
    "dbStorage_readAheadCacheMaxSizeMb": 32,
    "managedLedgerCacheSizeMB": 64,
    "diskUsageThreshold": 0.999,
    "diskUsageWarnThreshold": 0.999,
    # As in Pulsar's own files. With the bookie's default, a message of the largest size is retried without end.
    "nettyMaxFrameSizeBytes": 5253120,
    "journalSyncData": "true",
    "brokerShutdownTimeoutMs": 5000,
}
_LOGGING = """\
rootLogger.level = warn
rootLogger.appenderRef.out.ref = out
appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d{HH:mm:ss.SSS} %p %c{1} %m%n%ex{5}
"""


class Broker(Service):
    """With `certificate` and `key` (PEM files, the key in PKCS #8), `url` and `admin_url` use TLS.

    With `secret_key` (32 bytes or more) it wants a `token()`. `settings` are further lines of broker.conf.
    `full_jit` starts more slowly and runs faster, which suits benchmarks.
    """

    name = "pulsar"
    version = pulsar_jars.VERSION

    def __init__(self, folder, *, certificate=None, key=None, secret_key=None, settings=None, full_jit=False):
        super().__init__(folder)
        self._secret_key = secret_key
        self._full_jit = full_jit
        self._bookie_port = free_port()
        ports = {"brokerServicePort": free_port(), "webServicePort": free_port()}
        self.url = f"pulsar://{HOST}:{ports['brokerServicePort']}"
        self.admin_url = self._plain_admin_url = f"http://{HOST}:{ports['webServicePort']}"
        self._settings = _SETTINGS | ports
        if certificate:
            self._use_tls(certificate, key)
        if secret_key:
            self._use_tokens()
        self._settings |= settings or {}

    @property
    def variables(self):
        return {"PULSAR_URL": self.url, "PULSAR_ADMIN_URL": self.admin_url}

    def token(self, role=SUPERUSER):
        """A JSON Web Token for `role`. Any other than the default may do only what it is granted."""
        signed = b".".join(_base64(json.dumps(part).encode()) for part in ({"alg": "HS256"}, {"sub": role}))
        return (signed + b"." + _base64(hmac.digest(self._secret_key, signed, "sha256"))).decode()

    def _use_tls(self, certificate, key):
        binary_port, web_port = free_port(), free_port()
        self.url, self.admin_url = f"pulsar+ssl://{HOST}:{binary_port}", f"https://{HOST}:{web_port}"
        self._settings |= {
            "brokerServicePortTls": binary_port,
            "webServicePortTls": web_port,
            "tlsCertificateFilePath": Path(certificate).absolute(),
            "tlsKeyFilePath": Path(key).absolute(),
        }

    def _use_tokens(self):
        self._settings |= {
            "authenticationEnabled": "true",
            "authorizationEnabled": "true",
            "authenticationProviders": "org.apache.pulsar.broker.authentication.AuthenticationProviderToken",
            "tokenSecretKey": "data:;base64," + base64.b64encode(self._secret_key).decode(),
            "superUserRoles": SUPERUSER,
            "brokerClientAuthenticationPlugin": "org.apache.pulsar.client.impl.auth.AuthenticationToken",
            "brokerClientAuthenticationParameters": f"token:{self.token()}",
        }

    def _spawn(self, **options):
        (self.folder / "broker.conf").write_text("".join(f"{key}={value}\n" for key, value in self._settings.items()))
        (self.folder / "log4j2.properties").write_text(_LOGGING)
        (self.folder / "tmp").mkdir(exist_ok=True)
        command = [
            pulsar_jars.java(),
            *_JVM_FLAGS,
            *([] if self._full_jit else ["-XX:TieredStopAtLevel=1"]),
            "-Dlog4j.configurationFile=log4j2.properties",
            f"-Djava.io.tmpdir={self.folder / 'tmp'}",  # A killed broker leaves its native libraries there.
            *("-cp", f"{pulsar_jars.jars()}/*", "org.apache.pulsar.PulsarStandaloneStarter"),
            *("--config", "broker.conf", "--no-functions-worker", "--no-stream-storage"),
            *("--metadata-dir", self.folder / "metadata", "--bookkeeper-dir", self.folder / "bookie"),
            *("--bookkeeper-port", str(self._bookie_port)),
        ]
        return subprocess.Popen(command, cwd=self.folder, **options)

    def _is_ready(self):
        """The ports open well before the default namespace exists."""
        headers = {"Authorization": f"Bearer {self.token()}"} if self._secret_key else {}
        request = urllib.request.Request(f"{self._plain_admin_url}/admin/v2/namespaces/public", headers=headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=5) as response:
                return "public/default" in json.load(response)
        except (OSError, http.client.HTTPException):
            return False


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")
