"""The stores of credentials, which look empty in the sandbox."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

_IN_A_HOME = """
    .ssh .gnupg .aws .azure .kube .oci .netrc .pgpass .my.cnf .s3cfg .boto .git-credentials .pypirc .vault-token .password-store
    .docker/config.json .cargo/credentials .cargo/credentials.toml .gem/credentials .terraform.d/credentials.tfrc.json
    .huggingface/token .cache/huggingface/token .cache/huggingface/stored_tokens .mcp-auth .claude .claude.json .codex .gemini
    .databrickscfg .cursor/mcp.json .mozilla .bash_history .zsh_history .python_history .psql_history .mysql_history
""".split()  # noqa: SIM905
_IN_XDG_FOLDERS = {
    ("XDG_CONFIG_HOME", ".config"): """
        gcloud gh glab-cli hub git/credentials op rclone doctl sops containers/auth.json google-chrome chromium
        github-copilot Claude
    """.split(),  # noqa: SIM905
    ("XDG_DATA_HOME", ".local/share"): ["keyrings", "kwalletd", "python_keyring", "uv/credentials"],
    ("XDG_STATE_HOME", ".local/state"): ["mcp-layers/logins"],
}
_OF_THE_MACHINE = ["/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/run/secrets", "/var/run/secrets"]
# These also name the registry, without which a package is not found in the cache. So only their secrets are left out.
_MIXED = {
    ".npmrc": rb"(?m)^.*(?:_auth|_password).*$",
    ".yarnrc.yml": rb"(?m)^.*npmAuth(?:Token|Ident).*$",
    ".m2/settings.xml": rb"(?s)<(password|passphrase)>.*?</\1>",
    ".gradle/gradle.properties": rb"(?mi)^[^=\n]*(?:password|token|secret|key)[^=\n]*=.*$",
}


def homes(env: Mapping[str, str]) -> set[Path]:
    """Return the server's home, ours, and the account's, which programs such as ssh use whatever HOME says."""
    import pwd

    found = {env.get("HOME"), os.environ.get("HOME")}
    with suppress(KeyError):
        found.add(pwd.getpwuid(os.getuid()).pw_dir)
    return {Path(home) for home in found if home and os.path.isabs(home)}


def disguises(env: Mapping[str, str], named: Collection[Path]) -> dict[Path, bytes | None]:
    """Return each store on this machine with what it holds in the sandbox, which is None for an empty folder.

    A store is left as it is if one of the `named` paths is that store, or lies in it.
    """
    stores: dict[Path, bytes | None] = dict.fromkeys(map(Path, _OF_THE_MACHINE))
    for home in homes(env):
        stores |= dict.fromkeys(home / name for name in _IN_A_HOME)
        stores |= {home / name: secrets for name, secrets in _MIXED.items()}
        for (variable, default), names in _IN_XDG_FOLDERS.items():
            folders = {home / default, Path(env.get(variable) or home / default)}
            stores |= dict.fromkeys(folder / name for folder in folders for name in names)
    shown: dict[Path, bytes | None] = {}
    for store, secrets in stores.items():
        if not os.path.exists(store):
            continue
        real = store.resolve()
        if any(path.is_relative_to(real) for path in named):
            continue
        if real.is_dir():
            shown[real] = None
        elif real.is_file() and store.suffix == ".json":
            shown[real] = b"{}"  # No JSON parser takes an empty file.
        elif real.is_file():
            shown[real] = re.sub(secrets, b"", real.read_bytes()) if secrets and os.access(real, os.R_OK) else b""
    return shown
