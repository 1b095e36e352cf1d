"""An OAuth issuer without faults, and a fake server behind it. A test overrides one thing in either."""

import base64
import contextlib
import hashlib
import json
import secrets
import threading
from urllib.parse import parse_qsl, urlencode

from support import web as fake_web
from support.fake import LEGACY, Fake
from support.web import JSON, Reply

RESOURCE = "/.well-known/oauth-protected-resource"


def answer(document, status=200):
    return Reply(status, json.dumps(document).encode(), dict(JSON))


def refusal(error, status=400):
    return answer({"error": error}, status)


def base_of(request):
    return f"http://{request.headers['Host']}"


def form_of(request):
    return dict(parse_qsl(request.query if request.method == "GET" else request.body.decode()))


class Issuer:
    well_known, lifetime = "/.well-known/oauth-authorization-server", 3600
    changes = {}
    """To its metadata. None leaves a key out."""
    as_openid = {
        "jwks_uri": "https://example.invalid/keys",
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
    }
    """What OpenID Connect's metadata has besides."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, set(), set()
        self.seen, self.secrets = [], []

    def on_http(self, request, web=None):
        pages = {self.well_known: self.metadata, "/register": self.register, "/authorize": self.authorize, "/token": self.token}
        self.seen.append(request)
        return pages[request.path](request) if request.path in pages else Reply(404)

    def forms(self, path):
        return [form_of(request) for request in self.seen if request.path == path]

    def grants(self):
        return [form["grant_type"] for form in self.forms("/token")]

    def secret(self):
        self.secrets.append(made := secrets.token_hex(12))
        return made

    def metadata(self, request):
        base = base_of(request)
        usual = {
            "issuer": base,
            "authorization_endpoint": f"{base}/authorize",
            "token_endpoint": f"{base}/token",
            "registration_endpoint": f"{base}/register",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }
        return answer({key: value for key, value in (usual | self.changes).items() if value is not None})

    def register(self, request):
        self.clients[client := f"client-{secrets.token_hex(4)}"] = None
        return answer(request.message | {"client_id": client}, 201)

    def authorize(self, request):
        asked = form_of(request)
        if asked["client_id"] not in self.clients:
            return refusal("invalid_client")
        self.codes[code := self.secret()] = asked
        back = self.back({"code": code, "state": asked["state"]})
        return Reply(302, headers={"Location": f"{asked['redirect_uri']}?{urlencode(back)}"})

    def back(self, parameters):
        return parameters

    def token(self, request):
        form = form_of(request)
        client, secret = form.get("client_id"), form.get("client_secret")
        if basic := request.headers.get("Authorization"):
            client, secret = base64.b64decode(basic.removeprefix("Basic ")).decode().split(":")
        if self.clients.get(client, "unknown") != secret:
            return refusal("invalid_client", 401)
        return answer(self.tokens()) if getattr(self, form["grant_type"])(form) else refusal("invalid_grant")

    def authorization_code(self, form):
        asked = self.codes.pop(form["code"], None)
        return asked and self.verifies(asked["code_challenge"], form.get("code_verifier"))

    def verifies(self, challenge, verifier):
        return verifier and base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()) == f"{challenge}=".encode()

    def refresh_token(self, form):
        known = form["refresh_token"] in self.refresh
        self.refresh.discard(form["refresh_token"])
        return known

    def client_credentials(self, form):
        return True

    def tokens(self):
        self.access.add(access := self.secret())
        self.refresh.add(refresh := self.secret())
        return {"access_token": access, "token_type": "Bearer", "expires_in": self.lifetime, "refresh_token": refresh}


class WithPage(Issuer):
    """A person has to press a button."""

    def authorize(self, request):
        if request.method == "GET" and form_of(request)["client_id"] in self.clients:
            return Reply(200, b'<form method="post"><button>Allow</button></form>', {"Content-Type": "text/html"})
        request.method = "GET"
        return super().authorize(request)


class Protected(Fake):
    transport, revisions = "http", LEGACY[-1:]
    issuer, named = None, None
    """Its Issuer, and that one's address if it is not the server's own."""

    def on_http(self, request, web):
        if request.path.startswith(RESOURCE):
            return self.resource(request)
        if not request.path.startswith(self.path):
            return self.issuer.on_http(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return web.handle(request) if self.admits(token, request) else self.keep_out(token, request)

    def resource(self, request):
        base = base_of(request)
        return answer({"resource": base + self.path, "authorization_servers": [self.named or base], "scopes_supported": ["use"]})

    def admits(self, token, request):
        return token in self.issuer.access

    def keep_out(self, token, request):
        return Reply(401, headers={"WWW-Authenticate": f'Bearer resource_metadata="{base_of(request)}{RESOURCE}"'})


def varied(base, **changes):
    return type(base.__name__, (base,), changes)


@contextlib.contextmanager
def hosted(fake):
    """The address of a fake or an issuer that runs by itself on loopback."""
    listener = fake_web.listen(fake, 0, None)
    threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{listener.server_port}"
    finally:
        listener.shutdown()
        listener.server_close()
