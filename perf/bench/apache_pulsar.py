"""Apache Pulsar standalone: the broker, one bookie and RocksDB metadata in one JVM."""

from collections.abc import Sequence

from bench.results import Run
from bench.system import JAVA, PEERS, ROOT, PerfSystem, http, ports

CONFIGURATION = ROOT / "perf/bench/peers/pulsar/standalone.conf"
LIBRARIES = PEERS / "pulsar/lib/*"
# What Pulsar's own launcher opens, without which Netty and the checksums take slower paths.
OPENED_PACKAGES = (
    *("java.base/java.io", "java.base/java.nio", "java.base/java.util.zip", "java.base/sun.net"),
    *("java.base/jdk.internal.misc", "java.base/jdk.internal.platform"),
    *("java.management/sun.management", "jdk.management/com.sun.management.internal"),
)


def standalone_command(java: Sequence[str], bookie_port: int) -> list[object]:
    """To be run in a directory that has standalone.conf."""
    return [
        *java,
        *(f"--add-opens={package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
        "-Dio.netty.tryReflectionSetAccessible=true",
        "-Dio.netty.leakDetection.level=disabled",
        "-Djava.net.preferIPv4Stack=true",
        *("-cp", LIBRARIES, "org.apache.pulsar.PulsarStandaloneStarter"),
        *("--config", "standalone.conf", "--bookkeeper-port", bookie_port),
        *("--no-functions-worker", "--no-stream-storage"),
    ]


class Pulsar(PerfSystem):
    is_warm = False

    def start(self) -> None:
        (self.directory / "standalone.conf").write_text(
            CONFIGURATION.read_text()
            + f"brokerServicePort={self.port}\nwebServicePort={self.web_port}\n"
        )
        java = (*JAVA, "-Xms2g", "-Xmx2g", "-XX:MaxDirectMemorySize=4g")
        command = standalone_command(java, next(ports))
        namespace = "/admin/v2/namespaces/public/default"
        self.start_server(command, lambda: http(self.web_port, "GET", namespace)[0] == 200)
        self.create_topic()

    def measure(self) -> Run:
        run = self.measure_after(self.long_warmup_s if self.is_warm else self.setup.jvm_warmup_s)
        self.is_warm = True
        return run
