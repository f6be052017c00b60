"""Who Rampway is to Google, when that is not simply the machine's default."""

from google.auth import impersonated_credentials
from google.auth.credentials import Credentials

from rampway.google.connection import SCOPES, default_credentials


def sign_in(source: Credentials | None, impersonate: str = "") -> Credentials:
    source = source or default_credentials()
    if not impersonate:
        return source
    return impersonated_credentials.Credentials(source, impersonate, SCOPES)
