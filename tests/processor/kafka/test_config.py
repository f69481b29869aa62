import pytest

from scoregate_processor.kafka.config import Cluster
from scoregate_schemas.errors import InputError

SASL = {"security_protocol": "SASL_SSL"}
CREDENTIALS = {"sasl_username": "app", "sasl_password": "canary"}
OAUTH = {"sasl_mechanism": "OAUTHBEARER"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"brokers": "kafka://host:9092"}, "HOST:PORT, got 'kafka://host:9092'"),
        ({"brokers": "host:70000"}, "HOST:PORT"),
        ({"brokers": "app:canary,x@host:9092"}, "no user or password"),
        ({"partitions": 0}, "partitions must be at least 1"),
        ({"max_message_bytes": 1000}, "max-message-bytes must be at least 65536"),
        ({"compression": "brotli"}, "--compression is one of zstd"),
        (SASL | CREDENTIALS | {"sasl_extensions": "a=b"}, "does not use --sasl-extensions"),
        (SASL | OAUTH | {"sasl_extensions": "auth=canary"}, "KEY=VALUE pairs"),
        (SASL | OAUTH | {"sasl_extensions": "a=canary\x01b=c"}, "KEY=VALUE pairs"),
        ({"topic_prefix": "a b"}, "only letters"),
        ({"receipts_topic": "scoregate.decisions"}, "two purposes"),
        ({"security_protocol": "TLS"}, "--security-protocol is one of PLAINTEXT, SSL"),
        (SASL | {"sasl_mechanism": "GSSAPI"}, "--sasl-mechanism is one of"),
        ({"ssl_ca_file": "ca.pem"}, "--ssl-ca-file needs --security-protocol SSL"),
        (
            CREDENTIALS | {"security_protocol": "SASL_PLAINTEXT", "ssl_cert_file": "c"},
            "SSL or SASL_SSL",
        ),
        ({"security_protocol": "SSL", "ssl_key_file": "k"}, "--ssl-key-file needs --ssl-cert-file"),
        ({"security_protocol": "SSL", "ssl_key_password": "canary"}, "needs --ssl-cert-file"),
        (CREDENTIALS, "--sasl-password needs --security-protocol SASL_SSL"),
        (OAUTH | {"security_protocol": "SSL"}, "--sasl-mechanism needs --security-protocol"),
        (SASL | {"sasl_password": "canary"}, "PLAIN needs --sasl-username"),
        (SASL | CREDENTIALS | {"sasl_password": ""}, "PLAIN needs --sasl-password"),
        (SASL | {"sasl_token_file": "t"}, "PLAIN does not use --sasl-token-file"),
        (SASL | OAUTH, "OAUTHBEARER needs --sasl-token-file"),
        (SASL | OAUTH | CREDENTIALS | {"sasl_token_file": "t"}, "does not use --sasl-username"),
    ],
)
def test_invalid_or_unused_setting_is_rejected(settings, message):
    with pytest.raises(InputError, match=message) as raised:
        Cluster(**settings)
    assert "canary" not in str(raised.value)


def test_addresses_allow_spaces_and_missing_port():
    assert Cluster("a:1, [::1]:2 ,b,").addresses == ["a:1", "[::1]:2", "b"]


def test_topic_name_can_be_overridden():
    cluster = Cluster(topic_prefix="app", dead_letters_topic="bad")
    assert (cluster.get_topic("dead-letters"), cluster.get_topic("responses")) == (
        "bad",
        "app.responses",
    )


def test_environment_variables_are_parsed_like_options(monkeypatch):
    variables = CREDENTIALS | {
        "security_protocol": "sasl_ssl",
        "partitions": "3",
        "ssl_ca_file": "",
    }
    for name, value in (variables | {"compression": "GZIP"}).items():
        monkeypatch.setenv(f"SCOREGATE_{name.upper()}", value)
    expected = Cluster(
        partitions=3, compression="gzip", **SASL | CREDENTIALS | {"sasl_username": "given"}
    )
    assert Cluster.from_env(sasl_username="given") == expected


def test_repr_omits_passwords():
    assert "canary" not in repr(
        Cluster(ssl_cert_file="c", ssl_key_password="canary", **SASL | CREDENTIALS)
    )
