"""An OpenID Connect issuer on loopback: a discovery document, keys, and tokens signed with them."""

import contextlib
import http.server
import json
import threading
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

AUDIENCE = "armada"
_NEW_KEY = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.requests += 1
        documents = {"/realm/.well-known/openid-configuration": issuer.discovery, "/keys": {"keys": issuer.published}}
        self.send_response(issuer.status if self.path in documents else 404)
        self.send_header("Location", self.path)
        self.end_headers()
        self.wfile.write(json.dumps(documents.get(self.path)).encode())

    def log_message(self, *_):
        pass


class Issuer(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{root}/realm"
        self.discovery = {"issuer": self.url, "jwks_uri": f"{root}/keys"}
        self.keys, self.published, self.requests, self.status = {}, [], 0, 200
        self.add_key("first")

    def add_key(self, name, algorithm="ES256", *, publish=True):
        self.keys[name] = key, _ = _NEW_KEY[algorithm](), algorithm
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
        self.published += [public | {"kid": name}] * publish

    def token(self, key="first", header=None, **claims):
        """A claim that is None is left out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "olga", "exp": int(time.time()) + 600} | claims
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, *self.keys[key], headers={"kid": key} if header is None else header)


@contextlib.contextmanager
def issuing():
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield issuer
        finally:
            issuer.shutdown()
