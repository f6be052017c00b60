"""The base of everything that is kept in a record or an annotation."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Stored(BaseModel):
    """A new field needs a default, so that what users have stored keeps opening."""

    model_config = ConfigDict(defer_build=True)


def fingerprint(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
