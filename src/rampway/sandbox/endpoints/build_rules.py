"""What Cloud Build refuses at once, and how it fills in substitutions."""

import re
from typing import Any

from rampway.sandbox.images import parse
from rampway.sandbox.wire import ApiError, Json, enum_name, invalid

_ENUMS = {
    "logging": (
        "LOGGING_UNSPECIFIED",
        "LEGACY",
        "GCS_ONLY",
        "STACKDRIVER_ONLY",
        "NONE",
        "CLOUD_LOGGING_ONLY",
    ),
    "defaultLogsBucketBehavior": (
        "DEFAULT_LOGS_BUCKET_BEHAVIOR_UNSPECIFIED",
        "REGIONAL_USER_OWNED_BUCKET",
        "LEGACY_BUCKET",
    ),
    "substitutionOption": ("MUST_MATCH", "ALLOW_LOOSE"),
}
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_SUBSTITUTION = re.compile(r"\$(?:\$|\{([A-Z_][A-Z0-9_]*)\}|([A-Z_][A-Z0-9_]*))")
_FROM_TRIGGERS = ("COMMIT_SHA", "SHORT_SHA", "REVISION_ID", "REPO_NAME", "BRANCH_NAME", "TAG_NAME")
_ACCOUNT = re.compile(r"projects/[^/]+/serviceAccounts/([^/]+)")


def _refused(cause: str) -> ApiError:
    return invalid(f"invalid build: {cause}")


def prepared(body: Json, built_in: dict[str, str]) -> Json:
    """The build with its substitutions made and its options named, or a refusal."""
    options = {
        key: enum_name(value, _ENUMS[key]) if key in _ENUMS else value
        for key, value in body.get("options", {}).items()
    }
    build = _substituted(body | {"options": options}, built_in)
    _check_limits(build)
    for image in build.get("images", ()):
        try:
            parse(image)
        except ApiError:
            raise _refused(f'invalid image name "{image}": could not parse reference') from None
    keeps_logs = (
        build.get("logsBucket")
        or options.get("logging") in ("CLOUD_LOGGING_ONLY", "STACKDRIVER_ONLY", "NONE")
        or options.get("defaultLogsBucketBehavior") == "REGIONAL_USER_OWNED_BUCKET"
    )
    if build.get("serviceAccount") and not keeps_logs:
        raise _refused(
            "if 'build.service_account' is specified, the build must either (a) specify "
            "'build.logs_bucket', (b) use the REGIONAL_USER_OWNED_BUCKET "
            "build.options.default_logs_bucket_behavior option, or (c) use either "
            "CLOUD_LOGGING_ONLY / NONE logging options"
        )
    # Google's default is LEGACY, for which gcloud reads logs from a host that cannot be overridden.
    options.setdefault("logging", "CLOUD_LOGGING_ONLY")
    return build


def account_of(body: Json) -> str:
    """The e-mail address of the account that a build names, or ""."""
    if not body.get("serviceAccount"):
        return ""
    if found := _ACCOUNT.fullmatch(body["serviceAccount"]):
        return found[1]
    raise _refused("the service account must look like projects/PROJECT/serviceAccounts/EMAIL")


def _check_limits(build: Json) -> None:
    if not build.get("steps") or not all(step.get("name") for step in build["steps"]):
        raise _refused("a build needs steps, each with a name")
    for number, step in enumerate(build["steps"]):
        arguments = step.get("args", ())
        if len(arguments) > 100 or any(len(argument) > 10_000 for argument in arguments):
            raise _refused(f"build step {number} has over 100 args, or one too long (max: 10000)")
        if any(len(value) > 65_536 for value in step.get("env", ())):
            raise _refused(f"build step {number} has an env value too long (max: 65536)")
    tags = build.get("tags", ())
    if len(tags) > 64 or not all(map(_TAG.fullmatch, tags)):
        raise _refused(f'a build has at most 64 tags, which must match format "{_TAG.pattern}"')


def _substituted(build: Json, built_in: dict[str, str]) -> Json:
    given = build.get("substitutions", {})
    values = dict.fromkeys(_FROM_TRIGGERS, "") | given | built_in
    strict = build["options"].get("substitutionOption") != "ALLOW_LOOSE"
    unused = {key for key in given if key.startswith("_")}

    def value_of(found: re.Match[str]) -> str:
        key = found[1] or found[2]
        if not key:
            return "$"
        unused.discard(key)
        if key not in values and not key.startswith("_"):
            raise _refused(f'key in the template "{key}" is not a valid built-in substitution')
        if key not in values and strict:
            raise _refused(f'key in the template "{key}" is not matched in the substitution data')
        return str(values.get(key, ""))

    def fill(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: item if key == "script" else fill(item) for key, item in node.items()}
        if isinstance(node, list):
            return [fill(item) for item in node]
        return _SUBSTITUTION.sub(value_of, node) if isinstance(node, str) else node

    filled = {key: fill(build[key]) for key in ("steps", "images", "tags") if key in build}
    if unused and strict:
        raise _refused(
            f'key "{min(unused)}" in the substitution data is not matched in the template'
        )
    return build | filled
