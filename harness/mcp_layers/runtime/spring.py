"""Reads a Spring Boot application's settings as Boot would, as far as is needed to find its MCP endpoint."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from mcp_layers.model.settings import Transport

Properties = dict[str, str]

_MCP = "spring.ai.mcp.server."
_LOCATION = re.compile(r"(?:optional:)?(classpath:|file:)?([^:]+\.(?:properties|ya?ml))")
_PLACEHOLDER = re.compile(r"\$\{([^${}:]+)(?::([^${}]*))?\}")


def _relaxed(name: str) -> str:
    """context-path, contextPath and CONTEXT_PATH are one name."""
    return re.sub(r"[\W_]", "", name).lower()


_ON_PROFILE = _relaxed("spring.config.activate.on-profile")


class SpringSettings:
    def __init__(self, jar: ZipFile, cwd: Path, env: Mapping[str, str], args: Sequence[str]) -> None:
        self._jar, self._cwd = jar, cwd
        self._overrides = _overrides(env, args)
        self._documents = list(self._read(""))
        self._values = self._merged([])
        profiles = self._profiles()
        self._documents = list(self._read("", *(f"-{profile}" for profile in profiles)))
        self._values = self._merged(profiles)

    def get(self, name: str, default: str = "") -> str:
        value = self._values.get(_relaxed(name), default)
        for _ in range(10):
            value = _PLACEHOLDER.sub(lambda match: self._values.get(_relaxed(match[1]), match[2] or ""), value)
        return value.strip()

    @property
    def transport(self) -> Transport:
        has_web = any(re.search(r"/spring-web(mvc|flux)-[^/]*\.jar$", name) for name in self._jar.namelist())
        if self.get(_MCP + "stdio").lower() == "true" or not has_web:
            return "stdio"
        return "sse" if self.get(_MCP + "protocol", "SSE").upper() == "SSE" else "http"

    def url(self, transport: Transport, port: str) -> str:
        if transport == "sse":
            endpoint = self.get(_MCP + "sse-endpoint", "/sse")
        else:
            section = "modern" if self.get(_MCP + "protocol").upper() == "MODERN" else "streamable-http"
            endpoint = self.get(f"{_MCP}{section}.mcp-endpoint", "/mcp")
        servlet = any("/spring-webmvc-" in name for name in self._jar.namelist())
        names = ["server.servlet.context-path", "spring.mvc.servlet.path"] if servlet else ["spring.webflux.base-path"]
        prefix = "".join(f"/{part}" for name in names if (part := self.get(name).strip("/")))
        has_key = any(self.get(f"server.ssl.{name}") for name in ("key-store", "bundle", "certificate"))
        scheme = "https" if has_key and self.get("server.ssl.enabled").lower() != "false" else "http"
        return f"{scheme}://127.0.0.1:{port}{prefix}/{endpoint.lstrip('/')}"

    def _profiles(self) -> list[str]:
        profiles = _words(self.get("spring.profiles.include")) + _words(self.get("spring.profiles.active"))
        profiles = profiles or _words(self.get("spring.profiles.default", "default"))
        for position, profile in enumerate(profiles):
            members = _words(self.get(f"spring.profiles.group.{profile}"))
            profiles[position + 1 : position + 1] = [member for member in members if member not in profiles]
        return profiles

    def _merged(self, profiles: list[str]) -> Properties:
        merged: Properties = {}
        for document in self._documents:
            condition = document.get(_ON_PROFILE)
            if not condition or (profiles and _holds(condition, profiles)):
                merged |= document
        return merged | self._overrides

    def _read(self, *suffixes: str) -> Iterator[Properties]:
        """From the weakest to the strongest."""
        stem = self._overrides.get(_relaxed("spring.config.name"), "application")
        names = [
            f"{folder}{stem}{suffix}.{extension}"
            for suffix in suffixes
            for folder in ("", "config/")
            for extension in ("yaml", "yml", "properties")
        ]
        for place in ("classpath:", "file:"):
            for name in names:
                yield from self._load(place, name, seen=set())

    def _load(self, place: str, name: str, seen: set[str]) -> Iterator[Properties]:
        """The documents of a file, each followed by those that it imports."""
        if (known := place + posixpath.normpath(name)) in seen:
            return
        seen.add(known)
        for document in _documents(name, self._content(place, name)):
            yield document
            condition = {key: value for key, value in document.items() if key == _ON_PROFILE}
            for location in _words(document.get(_relaxed("spring.config.import"), "")):
                if found := _LOCATION.fullmatch(location):
                    path = found[2] if found[1] else posixpath.join(posixpath.dirname(name), found[2])
                    yield from (condition | imported for imported in self._load(found[1] or place, path, seen))

    def _content(self, place: str, name: str) -> bytes:
        if place == "file:":
            with suppress(OSError):
                return (self._cwd / name).read_bytes()
            return b""
        for root in ("BOOT-INF", "WEB-INF"):
            with suppress(KeyError):
                return self._jar.read(posixpath.normpath(f"{root}/classes/{name}"))
        return b""


def _overrides(env: Mapping[str, str], args: Sequence[str]) -> Properties:
    options = " ".join(env.get(name, "") for name in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"))
    pairs = [*env.items(), *re.findall(r"-D([^\s=]+)=(\S*)", options)]
    with suppress(ValueError):
        pairs += _flatten(json.loads(env.get("SPRING_APPLICATION_JSON", "{}")))
    pairs += [arg[2:].partition("=")[::2] for arg in args if arg.startswith("--")]
    return {_relaxed(name): value for name, value in pairs}


def _documents(name: str, content: bytes) -> Iterator[Properties]:
    if name.endswith(".properties"):
        # Latin-1, with any byte-order mark left in the first key, is how Boot reads these.
        text = re.sub(r"\\\n[ \t]*", "", content.decode("latin-1").replace("\r\n", "\n"))
        for part in re.split(r"(?m)^[#!]---[ \t]*$", text):
            pairs = re.findall(r"(?m)^[ \t]*([^#!\s=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*)$", part)
            yield {_relaxed(key): re.sub(r"\\(.)", r"\1", value) for key, value in pairs}
        return
    import yaml

    with suppress(yaml.YAMLError):  # The server refuses it too, and its log says why.
        for document in yaml.load_all(content, yaml.BaseLoader):
            yield {_relaxed(key): value for key, value in _flatten(document)}


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _flatten(child, f"{name}.{key}")
    else:
        yield name, ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _holds(expression: str, profiles: list[str]) -> bool:
    """A profile expression such as "web & !(test | local)"."""
    if group := re.search(r"\(([^()]*)\)", expression):
        truth = "*" if _holds(group[1], profiles) else "!*"
        return _holds(expression[: group.start()] + truth + expression[group.end() :], profiles)
    return any(
        all((term.strip("! ") in [*profiles, "*"]) != term.count("!") % 2 for term in choice.split("&"))
        for choice in re.split(r"[,|]", expression)
    )
