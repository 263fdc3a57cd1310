"""A real broker and a real Redis that ask for certificates, passwords and permissions."""

from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from topology.local.servers import HOST, free_port, kafka_broker, redis_server

PASSWORD = "hunter2/@#"
LISTENERS = {"TLS": "SSL", "MTLS": "SSL", "SASLTLS": "SASL_SSL", "SASL": "SASL_PLAINTEXT"}
REDIS_ACL = "~hoaxwatch:* +get +mget +set +del +xadd +hgetall +hset +watch +unwatch +multi +exec +select"
"""As docs/security.md gives it."""


@dataclass
class Secured:
    folder: Path
    ports: dict

    def kafka(self, listener, **changes):
        """The settings that a user of this listener needs."""
        protocol = LISTENERS[listener]
        settings = {"bootstrap_servers": f"{HOST}:{self.ports[listener]}", "security_protocol": protocol}
        if protocol.endswith("SSL"):
            settings["ca_file"] = self.folder / "ca.pem"
        if protocol.startswith("SASL"):
            settings |= {"username": "alice", "password": PASSWORD}
        if listener == "MTLS":
            settings |= {"cert_file": self.folder / "client.pem", "key_password": PASSWORD}
        return settings | changes

    def redis(self, **changes):
        settings = {"url": f"rediss://{HOST}:{self.ports['redis']}/1", "ca_file": self.folder / "ca.pem"}
        return settings | {"prefix": "hoaxwatch", "username": "alice", "password": PASSWORD} | changes

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=f"{HOST}:{self.ports['PLAINTEXT']}"))

    def allow(self, kind, name, *operations):
        """Let alice do these to everything whose name starts so."""
        resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType.PREFIXED)
        acls = [
            ACL("User:alice", "*", ACLOperation[each], ACLPermissionType.ALLOW, resource)
            for each in operations
        ]
        with self.admin() as kafka:
            assert not kafka.create_acls(acls)["failed"]


def write_certificates(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    locked = serialization.BestAvailableEncryption(PASSWORD.encode())
    for name, encryption in {"server": serialization.NoEncryption(), "client": locked}.items():
        issued = authority.issue_cert(HOST, common_name="alice")
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        (folder / f"{name}.pem").write_bytes(pem + issued.cert_chain_pems[0].bytes())


def broker_properties(ports):
    protocols = LISTENERS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
    listeners = [f"{name}://{HOST}:{ports[name]}" for name in protocols]
    properties = {
        "controller.quorum.voters": f"1@{HOST}:{ports['CONTROLLER']}",
        "listeners": ",".join(listeners),
        "advertised.listeners": ",".join(listeners[:-1]),
        "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "ca.pem",
        "ssl.principal.mapping.rules": "RULE:.*CN=([a-z]+).*/$1/",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.sasltls.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="{PASSWORD}";'
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    logins = {"sasl.plain": plain, "sasltls.plain": plain}
    logins |= {f"sasltls.scram-sha-{bits}": scram for bits in (256, 512)}
    return properties | {f"listener.name.{name}.sasl.jaas.config": login for name, login in logins.items()}


@contextmanager
def secured_servers(folder):
    write_certificates(folder)
    ports = {name: free_port() for name in (*LISTENERS, "PLAINTEXT", "CONTROLLER", "redis")}
    (folder / "users.acl").write_text(
        f"user default on >{PASSWORD} ~* +@all\n"
        f"user alice on >{PASSWORD} {REDIS_ACL}\n"
        f"user reader on >{PASSWORD} ~* +@all -xadd\n"
    )
    options = f"--port 0 --tls-port {ports['redis']} --tls-cert-file server.pem --tls-key-file server.pem"
    options += " --tls-auth-clients no --aclfile users.acl"
    with (
        redis_server(folder, ports["redis"], *options.split()),
        kafka_broker(folder, ports["PLAINTEXT"], broker_properties(ports)),
    ):
        secured = Secured(folder, ports)
        with secured.admin() as kafka:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                kafka.alter_user_scram_credentials(
                    [UserScramCredentialUpsertion("alice", mechanism, PASSWORD)]
                )
        yield secured
