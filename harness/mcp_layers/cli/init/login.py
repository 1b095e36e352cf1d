"""Carries a client's login settings over into `oauth`, and says what it has to leave behind."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from mcp_layers.cli.init.draft import Draft
from mcp_layers.model.settings import OAuth

_OUR_KEYS = {
    "clientid": "client_id",
    "scope": "scopes",
    "scopes": "scopes",
    "redirecturi": "redirect_uri",
    "resource": "resource",
}
_FETCH_A_TOKEN = ("headersHelper", "http_headers_helper", "authProviderType")


def keep_login(entry: dict[str, Any], draft: Draft, text: Callable[[Any], str]) -> None:
    """`text` puts a value's variables in our form."""
    for key in _FETCH_A_TOKEN:
        if entry.get(key):
            draft.warnings.append(f"The client gets its credentials through `{key}`. Give the target `headers` or `oauth`.")
    given = _login_of(entry)
    if given is None:
        return
    if any(name.lower() == "authorization" for name in draft.settings["headers"]):
        draft.warnings.append(
            "The client also has OAuth settings. To use those, put `oauth` in place of the Authorization header."
        )
        return
    oauth: dict[str, Any] = {}
    left_out = []
    # `resource` is valid only beside `scopes`, so it goes last.
    for key in sorted(given, key=lambda key: key == "resource"):
        more = _in_our_form(key, given[key], text)
        if more and _is_valid(oauth | more):
            oauth |= more
        else:
            left_out.append(key)
    draft.settings["oauth"] = oauth or True
    draft.notes.append(f"If a person has to sign in, run: mcp-layers login {draft.name}")
    if any("secret" in key.lower() for key in left_out):
        draft.warnings.append('Its client has a secret. Add `issuer` and `client_secret = "${CLIENT_SECRET}"` to `oauth`.')
    if others := [key for key in left_out if "secret" not in key.lower()]:
        draft.warnings.append(f"These OAuth settings of the client are left out: {', '.join(others)}.")


def _login_of(entry: dict[str, Any]) -> dict[str, Any] | None:
    """Return None if the entry asks for no login. Cursor writes `auth`, and Codex has two keys beside the others."""
    table = entry.get("oauth", entry.get("auth"))
    given = dict(table) if isinstance(table, dict) else {}
    given |= {key: entry[name] for key, name in (("scopes", "scopes"), ("resource", "oauth_resource")) if entry.get(name)}
    is_wanted = isinstance(table, dict) or table in (True, "oauth") or bool(given)
    if not is_wanted or given.pop("enabled", True) is False:
        return None
    return {key: value for key, value in given.items() if value not in (None, "", [])}


def _in_our_form(key: str, value: Any, text: Callable[[Any], str]) -> dict[str, Any]:
    plain = key.lower().replace("_", "")
    if plain == "callbackport":
        return {"redirect_uri": f"http://localhost:{value}/callback"}
    if _OUR_KEYS.get(plain) == "scopes":
        return {"scopes": [text(one) for one in value] if isinstance(value, list) else text(value).split()}
    return {_OUR_KEYS[plain]: text(value)} if plain in _OUR_KEYS else {}


def _is_valid(oauth: dict[str, Any]) -> bool:
    try:
        OAuth.model_validate(oauth)
    except ValidationError:
        return False
    return True
