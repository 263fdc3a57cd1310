"""Finds Java, Kafka and Redis on PATH, and fetches into the user's cache whatever is not there."""

import asyncio
import os
import re
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import structlog

from model.errors import HoaxwatchError
from model.files import cache_home, cached_folder

log = structlog.get_logger()

KAFKA_VERSION = "4.3.2"
OLDEST_JAVA = 25
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>hoaxwatch</groupId><artifactId>local-kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class Unavailable(HoaxwatchError):
    """A program is not installed, and could not be downloaded."""


def redis_server() -> str:
    return (
        shutil.which("valkey-server")
        or shutil.which("redis-server")
        or from_conda_forge("valkey-server", "valkey-server")
    )


def java() -> str:
    if found := shutil.which("java"):
        version = re.search(
            r'version "(\d+)', subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        )
        if version and int(version[1]) >= OLDEST_JAVA:
            return found
    return from_conda_forge("java", f"openjdk {OLDEST_JAVA}.*")


def kafka_jars() -> Path:
    """The folder of Apache Kafka's jars. Maven fetches them, so the user's own mirror settings apply."""

    def download(folder: Path) -> None:
        maven = shutil.which("mvn") or from_conda_forge("mvn", "maven 3.*")
        log.info("downloading Apache Kafka", version=KAFKA_VERSION, into=str(folder))
        (folder / "pom.xml").write_text(POM)
        options = ["--batch-mode", "--quiet", f"-Dmaven.repo.local={folder}/m2", *_trust_options(folder)]
        path = os.pathsep.join([str(Path(java()).parent), *os.get_exec_path()])
        result = subprocess.run(
            [maven, *options, COPY_JARS, "-DoutputDirectory=jars"],
            cwd=folder,
            env=os.environ | {"JAVA_HOME": "", "PATH": path},
            capture_output=True,
            text=True,
        )
        if result.returncode:
            cause = " ".join(re.findall(r"\[ERROR\]\s+(\w.+)", result.stdout)[:2]) or result.stderr.strip()
            raise Unavailable(f"cannot download Kafka: {cause}")
        shutil.rmtree(folder / "m2")

    return cached_folder(f"servers/kafka-{KAFKA_VERSION}", download) / "jars"


def _trust_options(folder: Path) -> list[str]:
    """A Java that we fetched knows the public authorities only, not that of a company's proxy."""
    authorities = ssl.get_default_verify_paths().cafile
    if authorities is None or not Path(java()).is_relative_to(cache_home()):
        return []
    store = folder / "authorities.jks"
    subprocess.run([java(), Path(__file__).with_name("TrustStore.java"), authorities, store], check=True)
    return [f"-Djavax.net.ssl.trustStore={store}"]


def from_conda_forge(program: str, package: str) -> str:
    async def install(prefix: Path) -> None:
        import rattler

        log.info("downloading from conda-forge", package=package, into=str(prefix))
        try:
            machine = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
            await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
        except Exception as error:  # rattler's exceptions have no common base.
            cause = str(error).partition("\n")[0]
            raise Unavailable(f"{program} is not on PATH, and cannot be downloaded: {cause}") from error

    folder = "servers/" + package.removesuffix(".*").replace(" ", "-")
    return str(cached_folder(folder, lambda prefix: asyncio.run(install(prefix))) / "bin" / program)
