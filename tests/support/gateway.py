"""TLS and SASL in front of the mock cluster, which has neither."""

import datetime
import ipaddress
import socket
import ssl
import struct
import threading
from contextlib import suppress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36
UNSUPPORTED_MECHANISM, AUTHENTICATION_FAILED = 33, 58
MECHANISMS = (b"PLAIN", b"OAUTHBEARER")


class Gateway:
    """It lets in whoever's SASL message holds `secret`."""

    def __init__(self, cluster, folder, secret):
        host, port = cluster.servers.split(":")
        self._broker, self._secret = (host, int(port)), secret.encode()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.certificate = _self_signed(folder / "gateway.pem")
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate)
        self.logins = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, plain):
        with (
            suppress(OSError, struct.error),
            self._tls.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(self._broker) as broker,
        ):
            requests, answers, is_known = client.makefile("rb"), broker.makefile("rb"), False
            while request := _read(requests):
                key, _, correlation, name_length = struct.unpack_from(">hh4sh", request)
                body = request[10 + name_length :]
                if key == SASL_HANDSHAKE:
                    error = 0 if body[2:] in MECHANISMS else UNSUPPORTED_MECHANISM
                    offered = b"".join(map(_string, MECHANISMS))
                    answer = correlation + struct.pack(">hi", error, len(MECHANISMS)) + offered
                elif key == SASL_AUTHENTICATE:
                    self.logins.append(body[4:])
                    is_known = self._secret in body
                    error = struct.pack(">h", 0 if is_known else AUTHENTICATION_FAILED)
                    answer = correlation + error + _string(b"Invalid credentials") + bytes(12)
                elif is_known or key == API_VERSIONS:
                    broker.sendall(_framed(request))
                    answer = _with_sasl(_read(answers)) if key == API_VERSIONS else _read(answers)
                else:
                    return
                client.sendall(_framed(answer))


def _read(stream):
    return stream.read(*struct.unpack(">i", stream.read(4)))


def _framed(message):
    return struct.pack(">i", len(message)) + message


def _string(text):
    return struct.pack(">h", len(text)) + text


def _with_sasl(versions):
    [count] = struct.unpack_from(">i", versions, 6)
    added = struct.pack(">i6h", count + 2, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 1, 1)
    return versions[:6] + added + versions[10:]


def _self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=gateway"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, layout, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path
