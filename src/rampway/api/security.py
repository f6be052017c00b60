"""Which of an OpenAPI document's security schemes ESPv2 enforces, and which it only ignores."""

from collections.abc import Iterable
from enum import Enum

from rampway.api.draft import Draft, Fields, Path, at, fields, items, text

_API_KEYS = {("query", "key"), ("query", "api_key"), ("header", "x-api-key")}


class Credential(Enum):
    API_KEY = "API key"
    JWT = "JWT"


def schemes_path(document: Fields) -> Path:
    return ("components", "securitySchemes") if "openapi" in document else ("securityDefinitions",)


def schemes(document: Fields) -> Fields:
    return fields(at(document, *schemes_path(document)))


def enforced(document: Fields) -> dict[str, Credential]:
    found = {}
    for name, value in schemes(document).items():
        scheme = fields(value)
        if scheme.get("type") == "apiKey":
            if (text(scheme.get("in")), text(scheme.get("name")).lower()) in _API_KEYS:
                found[name] = Credential.API_KEY
        elif _is_jwt_provider(scheme, "openapi" in document):
            found[name] = Credential.JWT
    return found


def protects(alternatives: object, credentials: dict[str, Credential]) -> bool:
    """Whether every way in needs a credential that is really checked."""
    ways = items(alternatives)
    return bool(ways) and all(any(name in credentials for name in fields(way)) for way in ways)


def check(draft: Draft, requirements: Iterable[Path]) -> None:
    home = schemes_path(draft.document)
    draft.expect(home, dict)
    defined, credentials = schemes(draft.document), enforced(draft.document)
    used: dict[str, Path] = {}
    for path in requirements:
        _check_alternatives(draft, path, credentials)
        for index, way in enumerate(items(draft.get(*path))):
            for name in fields(way):
                used.setdefault(name, (*path, index, name))
    for name, path in used.items():
        if name not in defined:
            report = draft.refuse if "openapi" in draft.document else draft.warn
            cause = f"The security scheme {name} is not defined, so it leaves its routes open."
            report(path, cause, f"Define it under {'.'.join(map(str, home))}.")
        elif name not in credentials:
            _warn_ignored(draft, (*home, name))


def _is_jwt_provider(scheme: Fields, version3: bool) -> bool:
    if version3:
        return bool(at(scheme, "x-google-auth", "issuer"))
    issuer = scheme.get("x-google-issuer") or scheme.get("x-issuer")
    return scheme.get("type") == "oauth2" and bool(issuer)


def _check_alternatives(draft: Draft, path: Path, credentials: dict[str, Credential]) -> None:
    draft.expect(path, list)
    ways = []
    for index, way in enumerate(items(draft.get(*path))):
        if not isinstance(way, dict) or not all(isinstance(s, list) for s in way.values()):
            draft.refuse((*path, index), "This is not a requirement.", "Write NAME: [].")
        needs = [credentials[name] for name in fields(way) if name in credentials]
        if needs.count(Credential.JWT) > 1:
            cause = "Endpoints cannot require two JWTs at once."
            draft.refuse((*path, index), cause, "Give each its own list item, to accept either.")
        ways.append(set(needs))
    if {Credential.API_KEY} in ways and {Credential.JWT} in ways:
        cause = "Endpoints does not support an API key as an alternative to a JWT."
        draft.refuse(path, cause, "Keep one, or require both by putting them in one list item.")


def _warn_ignored(draft: Draft, path: Path) -> None:
    if draft.get(*path, "type") == "apiKey":
        cure = "Use the query parameter key or api_key, or the header x-api-key."
        draft.warn(path, "Endpoints ignores this API key, so it leaves its routes open.", cure)
    else:
        cause = "This is no API key and names no JWT issuer, so it leaves its routes open."
        draft.warn(path, cause, "Name an issuer, or check the credential in the backend.")
