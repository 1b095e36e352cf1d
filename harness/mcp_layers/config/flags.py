"""What --header and --oauth add to the targets of one run."""

from typing import Any
from urllib.parse import urlsplit

from mcp_layers.config.mistakes import BadConfig
from mcp_layers.model.settings import Target, fits_a_header
from mcp_layers.model.toml_text import without_variables


def headers_in(flags: list[str]) -> dict[str, str]:
    """No complaint quotes a flag, since any part of it may be the secret."""
    headers: dict[str, str] = {}
    for flag in flags:
        name, _, value = (part.strip() for part in flag.partition(":"))
        if not (name and value):
            raise BadConfig("--header takes 'Name: value', in quotes. If the value is a variable, check that it is set")
        if value.lower() in ("bearer", "basic"):
            raise BadConfig(f"--header has nothing after {value}. If the token is a variable, check that it is set")
        if name.lower() in map(str.lower, headers):
            raise BadConfig(f"--header gives {name} twice. Join the values in one")
        try:
            headers |= fits_a_header({name: value})
        except ValueError:
            raise BadConfig("--header takes 'Name: value', as one line of ASCII with no space in the name") from None
    return headers


def additions(targets: dict[str, Target], headers: dict[str, str], *, oauth: bool) -> dict[str, dict[str, Any]]:
    """For each chosen target that is reached over HTTP, the keys that the flags set."""
    if not (headers or oauth):
        return {}
    web = {name: target for name, target in targets.items() if target.stated_transport != "stdio"}
    if targets and not web:
        raise BadConfig(f"--{'header' if headers else 'oauth'} is for a server with a `url`, and this one speaks stdio")
    if headers and len({urlsplit(target.url or "").netloc for target in web.values()}) > 1:
        raise BadConfig(f"--header would send its value to several servers. Choose among {', '.join(web)} with --target")
    # The shell has had its turn at variables.
    literal = without_variables(headers)
    return {name: {"headers": literal} | ({"oauth": True} if oauth and not target.oauth else {}) for name, target in web.items()}
