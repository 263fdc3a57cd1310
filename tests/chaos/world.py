"""Brokers, Redis, an image host and the service, each of which can be killed and started again."""

import json
import os
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import redis
from kafka import KafkaAdminClient

from tests.chaos.checker import check, place
from tests.chaos.traffic import Traffic
from tests.support import HOAXWATCH, alive, environment, eventually, records
from tests.web import ImageHost
from topology.local.servers import HOST, free_port, kafka_broker, redis_server
from topology.processes import child
from topology.settings import Settings

HERE = Path(__file__).parent
PATIENCE_S = 180
METADATA_AGE_S = 30


def sabotaged(switches):
    """The environment in which a service's detectors obey tests/chaos/sabotage.py."""
    switches.mkdir(exist_ok=True)
    return {"PYTHONPATH": f"{HERE / 'site'}{os.pathsep}{HERE.parents[1]}", "CHAOS_SWITCHES": str(switches)}


class Restartable:
    """`open_server` gives a context manager for something with a `process`."""

    def __init__(self, open_server):
        self._open, self._running = open_server, ExitStack()
        self._thread = ThreadPoolExecutor(1)  # A child ends with the thread that started it.
        self.process = None

    def start(self):
        def enter():
            self.process = self._running.enter_context(self._open()).process

        return self._thread.submit(lambda: self.process or enter())

    def kill(self):
        if self.process:
            with suppress(psutil.NoSuchProcess):
                self.process.kill()
            self._running.close()
            self.process = None


def broker_cluster(folder, count):
    ports, controllers = ([free_port() for _ in range(count)] for _ in range(2))
    cluster = uuid.uuid4()

    def broker(number):
        (home := folder / f"broker-{number}").mkdir()
        changes = {
            "node.id": number,
            "controller.quorum.voters": ",".join(f"{n}@{HOST}:{port}" for n, port in enumerate(controllers)),
            "listeners": f"PLAINTEXT://{HOST}:{ports[number]},CONTROLLER://{HOST}:{controllers[number]}",
            "offsets.topic.replication.factor": count,
            "transaction.state.log.replication.factor": count,
            "transaction.state.log.min.isr": min(count, 2),
            "transaction.state.log.num.partitions": count,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
        }
        return Restartable(lambda: kafka_broker(home, ports[number], changes, cluster))

    return ",".join(f"{HOST}:{port}" for port in ports), [broker(number) for number in range(count)]


class World:
    def __init__(self, folder, bundle, brokers=3, detectors=2):
        self.folder, self.switches, self.log = folder, folder / "switches", folder / "service.log"
        self.environment = sabotaged(self.switches)
        servers, self.brokers = broker_cluster(folder, brokers)
        redis_port = free_port()
        self.redis = Restartable(lambda: redis_server(folder, redis_port))
        self.client = redis.Redis(HOST, redis_port, retry=None)
        self.host = ImageHost()
        self.settings = Settings(
            kafka={"bootstrap_servers": servers, "connect_timeout_s": 30},
            topics={"partitions": 4},
            redis={"url": f"redis://{HOST}:{redis_port}"},
            model={"bundle": bundle.locator},
            reviews={"claim_encoder": None},
            images={"base": self.host.url},
            detectors={"min": detectors, "hang_s": 16},
        )
        self.service, self._serving, self._orphans = None, ExitStack(), []
        self.expired = []  # Answered events that retention has taken since, which the checker still needs.

    @contextmanager
    def running(self, seed=0, per_s=300):
        with ExitStack() as stack, self.host:
            for server in (*self.brokers, self.redis):
                stack.callback(server.kill)
            stack.callback(self.stop_service)
            self.start_servers()
            self.start_service()
            self.until_settled()
            self.traffic = stack.enter_context(closing(Traffic(self.settings, seed, per_s)))
            yield self

    def start_servers(self):
        for started in [server.start() for server in (*self.brokers, self.redis)]:
            started.result()

    def start_service(self):
        output = self._serving.enter_context(self.log.open("a"))
        env = environment(self.settings, **self.environment)
        options = {"env": env, "stdout": output, "stderr": subprocess.STDOUT}
        self.service = self._serving.enter_context(child([HOAXWATCH, "run"], grace_s=60, **options))

    def kill_service(self):
        self._orphans += self.service.children(recursive=True)
        self.service.kill()
        self._serving.close()

    def stop_service(self):
        self._serving.close()
        for process in alive(self._orphans):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.settings.kafka.bootstrap_servers))

    def switch_on(self, name, content=""):
        (self.switches / "new").write_text(content)
        (self.switches / "new").rename(self.switches / name)

    def until_taken(self, name):
        """Keeps posts coming until a detector has used the switch."""

        def taken():
            for number in range(8):
                self.traffic.send({"id": uuid.uuid4().hex, "text": f"report {number}"})
            return not (self.switches / name).exists()

        eventually(taken, PATIENCE_S)

    def status_when(self, condition):
        """The first snapshot from now on that meets the condition."""
        seen = []

        def look():
            assert self.service.poll() is None, f"the service stopped: {self.log.read_text()[-2000:]}"
            with suppress(redis.RedisError):
                if snapshot := self.client.get("hoaxwatch:status"):
                    seen.append(json.loads(snapshot))
                    return seen[-1]["time"] != seen[0]["time"] and condition(seen[-1]) and seen[-1]
            return None

        return eventually(look, PATIENCE_S)

    def until_settled(self):
        """Every actor runs, and every detector has partitions. Gives their processes, the indexer last."""

        def actors(status):
            ours = {process.pid: process for process in alive(self.service.children(recursive=True))}
            return [ours.get(actor["pid"]) for actor in (*status["detectors"], status["indexer"])]

        def settled(status):
            found[:] = actors(status)
            return all(found) and all(each["partitions"] for each in status["detectors"])

        found = []
        self.status_when(settled)
        return found

    def until_idle(self):
        self.traffic.drain()
        quiet_since = [time.monotonic()]

        def idle(status):
            in_hand = sum(each["in_hand"] for each in status["detectors"])
            if (status["lag"], status["indexer"]["lag"], in_hand) != (0, 0, 0):
                quiet_since[0] = time.monotonic()
            return time.monotonic() - quiet_since[0] > 2

        self.until_settled()
        self.status_when(idle)

    def posts(self):
        # A broker that is killed soon after deleting records brings back those that were reported lost.
        found = records(self.settings, self.settings.topics.posts)
        return [record for record in found if ("expect", b"expired") not in record.headers]

    def findings(self):
        """Heals everything, and checks. Gives the number of events too."""
        self.start_servers()
        self.host.release.set()
        self.until_idle()
        # The indexer sees an added partition only when it next asks for metadata, and has no lag until then.
        deadline = time.monotonic() + METADATA_AGE_S + 10
        while (result := self._check())[0].wrong_in_redis and time.monotonic() < deadline:
            time.sleep(2)
        return result

    def _check(self):
        topics = self.settings.topics
        posts = list({place(record): record for record in self.expired + self.posts()}.values())
        others = (
            records(self.settings, each) for each in (topics.rescores, topics.verdicts, topics.dead_letters)
        )
        keys = list(self.client.scan_iter("hoaxwatch:verdict:*", 10_000))
        texts = self.client.mget(keys) if keys else []
        stored = {
            key.decode().split(":", 2)[2]: json.loads(text) for key, text in zip(keys, texts, strict=True)
        }
        return check(posts, *others, stored), len(posts)
