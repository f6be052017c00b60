"""ESPv2's checks of JWTs and API keys. Signatures are not verified."""

import base64
import json
import re
from urllib.parse import urlencode

from rampway.sandbox.endpoints.routes import Refusal, Route
from rampway.sandbox.wire import Json, Request

_DEFAULT_LOCATIONS: list[Json] = [
    {"header": "Authorization", "valuePrefix": "Bearer "},
    {"header": "X-Goog-Iap-Jwt-Assertion"},
    {"query": "access_token"},
]


def check_jwt(route: Route, request: Request, now: float) -> None:
    tokens = [(each, token) for each in route.providers if (token := _token(each, request))]
    if route.providers and not (tokens or route.jwt_optional):
        raise Refusal(401, "Jwt is missing")
    refusal = Refusal(401, "Jwt issuer is not configured")
    for provider, token in tokens:
        claims = _claims(token)
        if claims.get("iss") != provider.get("issuer"):
            continue
        audiences = claims.get("aud", [])
        claimed = _bare(audiences if isinstance(audiences, list) else [audiences])
        if isinstance(claims.get("exp"), int | float) and claims["exp"] < now:
            refusal = Refusal(401, "Jwt is expired")
        elif claimed.isdisjoint(_bare(provider["audiences"].split(","))):
            refusal = Refusal(403, "Audiences in Jwt are not allowed")
        else:
            return
    if tokens:
        raise refusal


def api_key(request: Request) -> str:
    key = request.arg("key") or request.arg("api_key") or request.headers.get("x-api-key")
    if not key:
        raise Refusal(
            401,
            "UNAUTHENTICATED: Method doesn't allow unregistered callers (callers without "
            "established identity). Please use API Key or other form of API consumer identity "
            "to call this API.",
        )
    return key


def valid_request(route: Route) -> Request:
    """A call to the route with the credentials it asks for, and no others."""
    query, headers = {"key": "valid"} if route.needs_key else {}, {}
    for provider in route.providers[:1]:
        claims = {"iss": provider.get("issuer"), "aud": provider["audiences"].split(",")[0]}
        token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode()}."
        place = provider.get("jwtLocations", _DEFAULT_LOCATIONS)[0]
        if "header" in place:
            headers[place["header"].lower()] = place.get("valuePrefix", "") + token
        else:
            query[place.get("query", "")] = token
    return Request(route.method, f"{route.template.example()}?{urlencode(query)}", headers=headers)


def _token(provider: Json, request: Request) -> str:
    for place in provider.get("jwtLocations", _DEFAULT_LOCATIONS):
        header = request.headers.get(place.get("header", "").lower())
        value, prefix = header or request.arg(place.get("query", "")), place.get("valuePrefix", "")
        if value and value.startswith(prefix):
            return value.removeprefix(prefix)
    return ""


def _claims(token: str) -> Json:
    try:
        _, payload, _ = token.split(".")
        return dict(json.loads(base64.urlsafe_b64decode(payload + "==")))
    except (ValueError, TypeError):
        message = "Jwt is not in the form of Header.Payload.Signature with two dots and 3 sections"
        raise Refusal(401, message) from None


def _bare(audiences: list[str]) -> set[str]:
    # Envoy compares audiences without their scheme or a final slash.
    return {re.sub(r"^https?://|/$", "", str(audience).strip()) for audience in audiences}
