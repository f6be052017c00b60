"""OpenAPI security schemes as JWT providers and API key rules."""

from rampway.sandbox.endpoints.convert.common import Json
from rampway.sandbox.endpoints.convert.dialects import OpenApi2

_KEY_PLACES = {("query", "key"), ("query", "api_key"), ("header", "x-api-key")}


class Security:
    def __init__(self, dialect: OpenApi2) -> None:
        self._report = dialect.report
        self._doubt = self._report.error if dialect.strict else self._report.warn
        self._schemes = dialect.schemes()
        self._default = dialect.document.get("security") or []
        self._legacy = dialect.document.get("x-security") or []
        self._keys: set[str] = set()
        self.providers: dict[str, Json] = {}
        for name, scheme in sorted(self._schemes.items()):
            if scheme["type"] == "oauth2" or "x-google-auth" in scheme:
                self.providers[name] = dialect.provider(name, scheme)
            elif scheme["type"] != "apiKey":
                self._report.warn(f"Security Schema '{name}' is not supported.", dialect.path)
            elif (scheme["in"], scheme["name"].lower()) in _KEY_PLACES:
                self._keys.add(name)
            else:
                self._report.warn(
                    f"apiKey '{name}' is ignored. Only apiKey with 'name' as 'key' or 'api_key' "
                    "in the query, or 'x-api-key' in a header, is supported",
                    dialect.path,
                )

    def rules(self, operation: Json, location: str) -> tuple[Json, Json]:
        """An operation's authentication rule and usage rule, without their selector."""
        choices: list[Json] = operation.get("security", self._default)
        for name in sorted({name for choice in choices for name in choice} - self._schemes.keys()):
            self._doubt(f"Security Schema '{name}' is not defined.", location)
        has_key = [bool(self._keys & choice.keys()) for choice in choices]
        needs_key = bool(choices) and all(has_key)
        if any(has_key) and not needs_key:
            self._doubt("An API key must be in every security requirement or in none.", location)
        if not needs_key:
            self._report.warn(
                "Operation does not require an API key; callers may invoke the method without "
                "specifying an associated API-consuming project.",
                location,
            )
        usage = {} if needs_key else {"allowUnregisteredCalls": True}
        legacy = operation.get("x-security", self._legacy)
        return self._authentication([*choices, *legacy], location), usage

    def _authentication(self, choices: list[Json], location: str) -> Json:
        requirements = {}
        for choice in choices:
            names = [name for name in choice if name in self.providers]
            if len(names) > 1:
                self._report.error(f"Security schemas {names} cannot be ANDed.", location)
            for name in names:
                requirements[name] = {"providerId": name}
                own = choice[name]["audiences"] if isinstance(choice[name], dict) else ()
                shared = self.providers[name].get("audiences")
                if own and shared and shared.lower() != ",".join(own).lower():
                    self._report.error(
                        "Setting 'audiences' field inside both 'requirement' and provider "
                        f"'{name}' is not allowed.",
                        location,
                    )
                if audiences := shared or ",".join(own):
                    requirements[name]["audiences"] = audiences
        if not requirements:
            return {}
        optional = {"allowWithoutCredential": True} if {} in choices else {}
        return {"requirements": list(requirements.values()), **optional}
