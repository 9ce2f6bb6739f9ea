"""Whose certificates every client here trusts."""

import os
import ssl
import sys


def tls_context() -> ssl.SSLContext:
    """The system's, which Python does not read on macOS, unless OpenSSL's variables name others."""
    is_chosen = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    # On Linux that file is the system's store, and truststore would parse it for each connection.
    if is_chosen or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile):
        return ssl.create_default_context()
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
