"""URL templates of `google.api.HttpRule`, and the table ESPv2 matches requests with."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_SEGMENT = re.compile(r"/(?:\{([\w.]+)(?:=([^{}]+))?\}|([^/{}]+))")
_VERB = re.compile(r"(?<!/):([^/{}:]+)$")
_METHODS = ("get", "put", "post", "delete", "patch")


@dataclass(frozen=True)
class Template:
    text: str
    segments: tuple[str, ...]
    """Literals, `*` and `**`."""
    verb: str
    variables: dict[str, slice]

    @classmethod
    def parse(cls, text: str) -> "Template":
        """Raise ValueError, in the converter's words, for a template it would refuse."""
        verb = _VERB.search(text)
        path = text[: verb.start()] if verb else text
        segments: list[str] = []
        variables = {}
        at = 0
        while at < len(path) and path != "/":
            found = _SEGMENT.match(path, at)
            if not found:
                rest = path[at:]
                cause = "end of input '/'" if rest == "/" else f"token '{rest.lstrip('/')[:1]}'"
                raise ValueError(f"http: In path template '{text}': unexpected {cause}.")
            name, pattern, literal = found.groups()
            parts = [literal] if literal else (pattern or "*").split("/")
            if name:
                end = None if "**" in parts else len(segments) + len(parts)
                variables[name] = slice(len(segments), end)
            segments += parts
            at = found.end()
        return cls(text, tuple(segments), verb[1] if verb else "", variables)

    def example(self) -> str:
        """A path that this template matches."""
        path = "/" + "/".join("1" if part in ("*", "**") else part for part in self.segments)
        return f"{path}:{self.verb}" if self.verb else path

    def bind(self, path: str) -> dict[str, str]:
        """The values that a matching path gives the variables."""
        parts = _split(path.removesuffix(f":{self.verb}") if self.verb else path)
        return {name: "/".join(parts[span]) for name, span in self.variables.items()}


def bindings(rule: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The HTTP method and template text of each binding in an HttpRule."""
    for binding in (rule, *rule.get("additionalBindings", ())):
        yield from ((name.upper(), binding[name]) for name in _METHODS if name in binding)
        if "custom" in binding:
            yield binding["custom"].get("kind", ""), binding["custom"].get("path", "")


@dataclass
class Table(Generic[T]):
    """A tree of templates, one level for each segment."""

    children: dict[str, "Table[T]"] = field(default_factory=dict)
    by_verb: dict[str, dict[str, T]] = field(default_factory=dict)

    def slot(self, template: Template) -> dict[str, T]:
        """What is stored for templates of this shape, by HTTP method."""
        node = self
        for segment in template.segments:
            node = node.children.setdefault(segment, Table())
        return node.by_verb.setdefault(template.verb, {})

    def matches(self, path: str) -> Iterator[dict[str, T]]:
        """The slots that match a path, the most specific first."""
        if verb := _VERB.search(path):
            yield from self._walk(_split(path[: verb.start()]), verb[1])
        yield from self._walk(_split(path), "")

    def _walk(self, parts: list[str], verb: str) -> Iterator[dict[str, T]]:
        if not parts and self.by_verb.get(verb):
            yield self.by_verb[verb]
        for key in (parts[0], "*") if parts else ():
            if key in self.children:
                yield from self.children[key]._walk(parts[1:], verb)
        if "**" in self.children:
            for taken in range(len(parts) + 1):
                yield from self.children["**"]._walk(parts[taken:], verb)


def _split(path: str) -> list[str]:
    # ESPv2 merges slashes and allows a trailing one.
    return [part for part in path.split("/") if part]
