"""Which of an OpenAPI document's security schemes ESPv2 enforces, and which it only ignores."""

from collections.abc import Iterable
from enum import Enum

from rampway.api.draft import Draft, Fields, Path, at, fields, items, text

_API_KEYS = {("query", "key"), ("query", "api_key"), ("header", "x-api-key")}
_VERSION2_PROVIDER = {
    **dict.fromkeys(("x-google-issuer", "x-issuer"), "issuer"),
    **dict.fromkeys(("x-google-jwks_uri", "x-jwks_uri"), "jwksUri"),
    "x-google-audiences": "audiences",
    "x-google-jwt-locations": "jwtLocations",
}
LEGACY = "x-security"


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
    for name, scheme in defined.items():
        _check_provider(draft, (*home, name), fields(scheme))


def legacy_audiences(document: Fields) -> set[str]:
    """The providers that x-security requires. It names their audiences itself."""
    items_of_paths = map(fields, fields(document.get("paths")).values())
    owners = [document, *(body for item in items_of_paths for body in item.values())]
    return {name for one in owners for way in items(at(one, LEGACY)) for name in fields(way)}


def _check_provider(draft: Draft, path: Path, scheme: Fields) -> None:
    version3 = "openapi" in draft.document
    misplaced = [key for key in scheme if key in _VERSION2_PROVIDER] if version3 else []
    for key in misplaced:
        cure = f"Write it as {_VERSION2_PROVIDER[key]} under x-google-auth."
        draft.refuse((*path, key), "Endpoints does not support this in OpenAPI 3.", cure)
    keys = ("issuer", "jwksUri", "jwks_uri")
    settings = {_VERSION2_PROVIDER.get(key): value for key, value in scheme.items()}
    names_keys = any(settings.get(key) or at(scheme, "x-google-auth", key) for key in keys)
    if scheme.get("type") == "oauth2" and not names_keys:
        cause = "This names neither an issuer nor its keys, so ESPv2 would not start."
        field = "x-google-auth" if version3 else "x-google-issuer and x-google-jwks_uri"
        draft.refuse(path, cause, f"Add {field}, or remove the scheme.")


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
    version3 = "openapi" in draft.document
    if {Credential.JWT} in ways and any(Credential.API_KEY in way for way in ways):
        cause = "Endpoints does not support an API key as an alternative to a JWT"
        cure = "Keep one, or require both by putting them in one list item."
        if version3:
            draft.refuse(path, f"{cause}.", cure)
        else:
            draft.warn(path, f"{cause}, so callers need the JWT.", cure)
    elif version3 and {} in items(draft.get(*path)) and any(Credential.JWT in w for w in ways):
        draft.refuse(path, "Endpoints does not support an optional JWT.", "Remove the {}.")


def _warn_ignored(draft: Draft, path: Path) -> None:
    if draft.get(*path, "type") == "apiKey":
        cure = "Use the query parameter key or api_key, or the header x-api-key."
        draft.warn(path, "Endpoints ignores this API key, so it leaves its routes open.", cure)
    else:
        cause = "This is no API key and names no JWT issuer, so it leaves its routes open."
        draft.warn(path, cause, "Name an issuer, or check the credential in the backend.")
