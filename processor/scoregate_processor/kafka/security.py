"""Converts a cluster's TLS and SASL settings to aiokafka's. No error message holds a secret."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import AuthenticationFailedError

from scoregate_processor.kafka.config import Cluster
from scoregate_processor.runtime.tokens import read_token_file
from scoregate_schemas.errors import InputError


def load_security_settings(cluster: Cluster) -> dict[str, Any]:
    """Read the current certificate, key and token files. Raises `InputError`."""
    token_provider = None
    if cluster.sasl_token_file:
        token_provider = _FileTokenProvider(cluster.sasl_token_file, cluster.sasl_extension_values)
    return {
        "security_protocol": cluster.security_protocol,
        "ssl_context": _create_tls_context(cluster) if cluster.is_tls_enabled else None,
        "sasl_mechanism": cluster.sasl_mechanism,
        "sasl_plain_username": cluster.sasl_username,
        "sasl_plain_password": cluster.sasl_password,
        "sasl_oauth_token_provider": token_provider,
    }


def _create_tls_context(cluster: Cluster) -> ssl.SSLContext:
    """Python's default context verifies the chain and the host name, and needs TLS 1.2."""
    with _translate_file_errors(
        "--ssl-ca-file", cluster.ssl_ca_file, "it holds no PEM certificate"
    ):
        context = ssl.create_default_context(cafile=cluster.ssl_ca_file)
    if certificate_path := cluster.ssl_cert_file:
        # Load it separately first: OpenSSL does not report which of the two files is invalid.
        with _translate_file_errors(
            "--ssl-cert-file", certificate_path, "it holds no PEM certificate"
        ):
            ssl.create_default_context(cafile=certificate_path)
        _load_client_certificate(
            context, certificate_path, cluster.ssl_key_file, cluster.ssl_key_password
        )
    return context


def _load_client_certificate(
    context: ssl.SSLContext, certificate_path: str, key_path: str | None, password: str | None
) -> None:
    is_encrypted = False

    def get_password() -> str:  # Without a callback, OpenSSL prompts on the terminal.
        nonlocal is_encrypted
        is_encrypted = True
        return password or ""

    option = "--ssl-key-file" if key_path else "--ssl-cert-file"
    with _translate_file_errors(
        option, key_path or certificate_path, "it holds no PEM private key"
    ):
        try:
            context.load_cert_chain(certificate_path, key_path or None, get_password)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise ValueError("the key does not match the certificate") from None
            if is_encrypted:
                password_state = "wrong" if password else "not set"
                raise ValueError(
                    f"it is encrypted, and --ssl-key-password is {password_state}"
                ) from None
            raise


@contextmanager
def _translate_file_errors(option: str, path: str | None, malformed_message: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if "-----" in (path or ""):
            raise InputError(f"{option} takes a file's path, not its content") from None
        is_malformed = isinstance(error, ssl.SSLError | UnicodeError)
        cause = malformed_message if is_malformed else getattr(error, "strerror", error)
        raise InputError(f"cannot use {option}{f' {path}' if path else ''}: {cause}") from None


class _FileTokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, path: str, extensions: dict[str, str]) -> None:
        self._path = Path(path)
        self._extensions = extensions
        self._read_token()

    async def token(self) -> str:
        try:
            return self._read_token()
        except InputError as error:  # aiokafka retries only after its own error types.
            raise AuthenticationFailedError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _read_token(self) -> str:
        return read_token_file("--sasl-token-file", self._path)
