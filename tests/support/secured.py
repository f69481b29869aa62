"""A real broker with a listener for each protocol, every SASL mechanism, and ACLs enforced."""

import json
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import closing, contextmanager, suppress

import trustme
from confluent_kafka import Consumer, KafkaException, TopicPartition, admin
from cryptography.hazmat.primitives import serialization as pem

from scoregate_processor.kafka.config import MECHANISMS, Cluster
from scoregate_processor.local.kafka import LocalKafka
from scoregate_processor.local.ports import HOST
from tests.support.stack import wait_until

PASSWORD = "canary pässword,=1"
SESSION_SECONDS = 2  # of OAUTHBEARER over TLS

_SECURITY_PACKAGE = "org.apache.kafka.common.security"
_JAAS_CONFIGS = {
    "plain": f'{_SECURITY_PACKAGE}.plain.PlainLoginModule required user_root="{PASSWORD}";',
    "scram-sha-256": f"{_SECURITY_PACKAGE}.scram.ScramLoginModule required;",
    "scram-sha-512": f"{_SECURITY_PACKAGE}.scram.ScramLoginModule required;",
    "oauthbearer": f"{_SECURITY_PACKAGE}.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker";',
}


def build_token(user, lifetime_seconds=600):
    """An unsigned JWT, which Kafka's default validator accepts until it expires."""
    parts = {"alg": "none"}, {"sub": user, "exp": time.time() + lifetime_seconds}
    return "".join(
        urlsafe_b64encode(json.dumps(p).encode()).decode().strip("=") + "." for p in parts
    )


def export_private_key(certificate, password=None):
    cipher = pem.BestAvailableEncryption(password.encode()) if password else pem.NoEncryption()
    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, cipher)


@contextmanager
def start_secured_kafka(directory):
    authority = trustme.CA()
    server = authority.issue_cert(HOST)
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": export_private_key(server).decode(),
        "ssl.keystore.certificate.chain": server.cert_chain_pems[0].bytes().decode(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": authority.cert_pem.bytes().decode(),
        "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/,DEFAULT",
        "listener.name.ssl.ssl.client.auth": "required",
        "listener.name.sasl_ssl.ssl.client.auth": "requested",
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": SESSION_SECONDS * 1000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:root",
    } | {
        f"listener.name.{listener}.{mechanism}.sasl.jaas.config": jaas_config
        for listener in ("sasl_ssl", "sasl_plaintext")
        for mechanism, jaas_config in _JAAS_CONFIGS.items()
    }
    with LocalKafka(
        properties=properties, protocols=["SSL", "SASL_SSL", "SASL_PLAINTEXT"]
    ) as kafka:
        yield SecuredKafka(kafka, authority, directory)


class SecuredKafka:
    """The plaintext listener and the user `root` may do anything; others only what is granted."""

    def __init__(self, kafka, authority, directory):
        self.kafka, self.authority, self._directory = kafka, authority, directory
        self.ca_file = self.write_file(authority.cert_pem.bytes())
        self._admin = admin.AdminClient({"bootstrap.servers": kafka.brokers, "log_level": 0})
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            info = admin.ScramCredentialInfo(mechanism, 4096)
            change = admin.UserScramCredentialUpsertion("root", info, PASSWORD.encode())
            self._admin.alter_user_scram_credentials([change])["root"].result()
        self.create_user(
            [("Describe", "topic", "any")]
        )  # Once it is visible, so are the passwords.
        wait_until(self._has_group_coordinator)

    def _has_group_coordinator(self):
        """The first request about a group creates the offsets topic, and can itself fail."""
        settings = {"bootstrap.servers": self.kafka.brokers, "group.id": "any", "log_level": 0}
        with closing(Consumer(settings)) as consumer, suppress(KafkaException):
            return consumer.committed([TopicPartition("any", 0)], 30)
        return None

    def write_file(self, content):
        path = self._directory / uuid.uuid4().hex
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    def write_client_certificate(self, user, authority=None, **validity):
        """Return the path of a new file with a client certificate and its key."""
        certificate = (authority or self.authority).issue_cert(
            "client", common_name=user, **validity
        )
        return self.write_file(certificate.private_key_and_cert_chain_pem.bytes())

    def build_cluster(self, protocol, listener=None, **settings):
        """Return a `Cluster` that authenticates as root, unless `settings` override that."""
        defaults = {"brokers": self.kafka.address(listener or protocol), "partitions": 2}
        if "SSL" in protocol:
            defaults["ssl_ca_file"] = self.ca_file
        if protocol == "SSL":
            defaults["ssl_cert_file"] = self.write_client_certificate("root")
        elif settings.get("sasl_mechanism") == "OAUTHBEARER":
            defaults["sasl_token_file"] = self.write_file(build_token("root"))
        elif "SASL" in protocol:
            defaults |= {"sasl_username": "root", "sasl_password": PASSWORD}
        return Cluster(security_protocol=protocol, **defaults | settings)

    def create_user(self, acls):
        """Return the name of a new user with only `acls`: (operation, resource type, name).

        A name that ends in `*` gives a prefixed ACL.
        """
        user = uuid.uuid4().hex
        bindings = [
            admin.AclBinding(
                resource,
                name.removesuffix("*"),
                "prefixed" if name.endswith("*") else "literal",
                f"User:{user}",
                "*",
                operation,
                "allow",
            )
            for operation, resource, name in acls
        ]
        for future in self._admin.create_acls(bindings).values() if bindings else ():
            future.result()
        acl_filter = admin.AclBindingFilter("any", None, "any", f"User:{user}", None, "any", "any")
        wait_until(lambda: len(self._admin.describe_acls(acl_filter).result()) == len(bindings))
        return user

    def create_user_cluster(self, acls, **settings):
        """Return a `Cluster` that authenticates as a new user with only `acls`."""
        return self.build_cluster(
            "SSL", ssl_cert_file=self.write_client_certificate(self.create_user(acls)), **settings
        )
