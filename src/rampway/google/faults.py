"""Read Google's error replies, tell passing faults from lasting ones, and name the cure."""

from dataclasses import dataclass
from typing import Any, TypeVar

import requests
from google.auth import exceptions as auth

from rampway.errors import Problem
from rampway.google.errors import Denied, GoogleError

E = TypeVar("E", bound=GoogleError)

# Cloud DNS and Cloud Storage report some rate limits as 403.
_RATE_LIMITS = ("rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED")
_SIGN_IN = "Sign in again with `gcloud auth application-default login`, or renew the credentials."
_CURES = {
    "iam.serviceaccounts.actas": "Grant the caller roles/iam.serviceAccountUser on that account.",
    "artifactregistry.repositories.downloadartifacts": (
        "Grant roles/artifactregistry.reader on the image's repository."
    ),
    "ownership for domain name": (
        "Verify the domain in Search Console as the caller, or use a name of the form "
        "NAME.endpoints.PROJECT.cloud.goog."
    ),
    "quota project": "Run `gcloud auth application-default set-quota-project PROJECT`.",
    "insufficient authentication scopes": "Give the credentials the cloud-platform scope.",
    "billing account": "Check that the project has an active billing account.",
    "billing to be enabled": "Link a billing account to the project.",
    "cannot run builds in this region": "Build in the location `global` instead.",
}
# google.rpc.Code, as a finished operation reports it.
_CODES = {
    1: (499, "CANCELLED"),
    3: (400, "INVALID_ARGUMENT"),
    4: (504, "DEADLINE_EXCEEDED"),
    5: (404, "NOT_FOUND"),
    6: (409, "ALREADY_EXISTS"),
    7: (403, "PERMISSION_DENIED"),
    8: (429, "RESOURCE_EXHAUSTED"),
    9: (400, "FAILED_PRECONDITION"),
    10: (409, "ABORTED"),
    13: (500, "INTERNAL"),
    14: (503, "UNAVAILABLE"),
}


@dataclass
class Fault(Exception):
    """One failed call, before it is known whether to try again."""

    message: str
    http_status: int = 0
    status: str = ""
    reason: str = ""
    disabled_api: str = ""
    passing: bool = False

    def as_error(self, kind: type[E], what: str, cure: str) -> E:
        code = " ".join(str(part) for part in (self.http_status, self.status) if part)
        cause = f"could not {what}{f' ({code})' if code else ''}: {self.message}"
        return kind(
            Problem(cause, cure),
            http_status=self.http_status,
            status=self.status,
            message=self.message,
            reason=self.reason,
        )

    def explain(self, what: str, *, host: str, role: str) -> GoogleError:
        """The error for a fault that trying again would not mend."""
        if self.status == "UNAUTHENTICATED":
            return self.as_error(Denied, what, _SIGN_IN)
        said = self.message.lower()
        cure = next((cure for sign, cure in _CURES.items() if sign in said), "")
        if self.http_status != 403:
            return self.as_error(GoogleError, what, cure)
        if self.reason in ("SERVICE_DISABLED", "accessNotConfigured") and not cure:
            cure = f"Enable the API: `gcloud services enable {self.disabled_api or host}`."
        return self.as_error(Denied, what, cure or f"Grant the caller {role}.")

    @property
    def cure_if_it_lasts(self) -> str:
        if self.http_status == 401:
            return _SIGN_IN
        return "Check the network and https://status.cloud.google.com, then run the command again."


def raise_fault(response: requests.Response, **_: Any) -> None:
    """Raise the Fault in an error reply. Fits requests' response hook."""
    code = response.status_code
    if code < 400:
        return
    error = _error_in(response)
    details = [*error.get("details", []), *error.get("errors", [])]
    info: dict[str, Any] = next((d for d in details if isinstance(d, dict) and "reason" in d), {})
    reason = str(info.get("reason", ""))
    raise Fault(
        _message(error) or " ".join(response.text.split())[:300] or response.reason,
        code,
        str(error.get("status", "")),
        reason,
        info.get("metadata", {}).get("service", ""),
        passing=code in (401, 408, 429) or code >= 500 or reason in _RATE_LIMITS,
    )


def operation_fault(error: dict[str, Any]) -> Fault:
    """The Fault in a finished operation. INTERNAL is a verdict here, not a hiccup."""
    code = error.get("code", 0)
    http_status, status = _CODES.get(code, (500, "UNKNOWN"))
    return Fault(_message(error) or status, http_status, status, passing=code in (4, 8, 10, 14))


def as_fault(error: Exception) -> Fault:
    """The Fault behind an exception from the network, a login or a garbled reply."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, auth.GoogleAuthError) and not (
        error.retryable or isinstance(error, auth.TransportError | auth.TimeoutError)
    ):
        return Fault(str(error.args[0] if error.args else error), status="UNAUTHENTICATED")
    if isinstance(error, requests.Timeout):
        return Fault("no answer in time", passing=True)
    cause: BaseException = error
    while deeper := cause.__cause__ or (not cause.__suppress_context__ and cause.__context__):
        cause = deeper
    return Fault(f"no usable answer ({str(cause)[:200]})", passing=True)


def _error_in(response: requests.Response) -> dict[str, Any]:
    try:
        body = response.json()
    except ValueError:
        return {}
    if not isinstance(body, dict):
        return {}
    error = body.get("error") or next(iter(body.get("errors") or []), None)  # Docker's spelling.
    return error if isinstance(error, dict) else {}


def _message(error: dict[str, Any]) -> str:
    """Google's message, with whatever its details add."""
    lines = [str(error.get("message", "")).strip()]
    for detail in error.get("details", []):
        for item in (detail, *detail.get("fieldViolations", []), *detail.get("violations", [])):
            said = item.get("description") or item.get("message")
            if said and said not in lines[0]:
                place = item.get("field") or item.get("location")
                lines.append(f"{place}: {said}" if place else said)
    return "\n".join(lines).strip()
