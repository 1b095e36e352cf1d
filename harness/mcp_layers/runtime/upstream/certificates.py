"""A certificate authority for the stand-in. Its key is never stored, and only processes in the sandbox are told to trust it."""

import ssl
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import trustme

_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "DENO_CERT",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "HTTPLIB2_CA_CERTS",
)


@cache
def _authority() -> "trustme.CA":
    import trustme

    return trustme.CA(organization_name="mcp-layers stand-in")


def trust(folder: Path) -> dict[str, str]:
    """Write the authority's certificate into the folder, and return the variables that make HTTP clients trust it."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

    pem, store = folder / "authority.pem", folder / "authority.p12"
    pem.write_bytes(_authority().cert_pem.bytes())
    certificate = pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(pem.read_bytes()), b"mcp-layers")
    store.write_bytes(pkcs12.serialize_java_truststore([certificate], NoEncryption()))
    return {**dict.fromkeys(_VARIABLES, str(pem)), "JAVA_TOOL_OPTIONS": f'"-Djavax.net.ssl.trustStore={store}"'}


@lru_cache(maxsize=256)
def context_for(host: str) -> ssl.SSLContext:
    """Return a context that has a certificate for this host, and changes to that of the name which a client asks for."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _authority().issue_cert(host).configure_cert(context)
    context.set_alpn_protocols(["http/1.1"])
    context.sni_callback = _take_the_name
    return context


def _take_the_name(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> int | None:
    try:
        if name:
            connection.context = context_for(name)
    except ValueError:
        return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
    return None
