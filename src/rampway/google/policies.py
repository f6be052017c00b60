"""Reading and changing one role in an IAM policy, leaving the rest as found."""

from collections.abc import Iterable

from rampway.errors import Transient
from rampway.google.calls import Adapter, Json
from rampway.google.errors import GoogleError

POLICY_VERSION = 3  # Lower versions hide conditions, and writing one back would drop them.


def members(policy: Json, role: str) -> set[str]:
    """Who holds the role without a condition."""
    return {
        member
        for binding in policy.get("bindings", [])
        if _is_outright(binding, role)
        for member in binding.get("members", [])
    }


def _is_outright(binding: Json, role: str) -> bool:
    return binding.get("role") == role and not binding.get("condition")


class PolicyAdapter(Adapter):
    def _change_members(
        self,
        path: str,
        policy: Json,
        role: str,
        *,
        add: Iterable[str],
        remove: Iterable[str] = (),
        admin_role: str,
        always: bool = False,
    ) -> None:
        before = members(policy, role)
        after = (before | set(add)) - set(remove)
        if after == before and not always:
            return
        bindings = [b for b in policy.get("bindings", []) if not _is_outright(b, role)]
        if after:
            bindings.append({"role": role, "members": sorted(after)})
        body = {"policy": {**policy, "version": POLICY_VERSION, "bindings": bindings}}
        try:
            self._write(
                f"change who holds {role} on {path.rpartition('/')[2]}",
                lambda: self._send("POST", f"{path}:setIamPolicy", body),
                role=admin_role,
            )
        except GoogleError as error:
            # IAM takes a minute or more to learn of a new service account.
            if error.http_status == 400 and "does not exist" in error.message:
                raise Transient(*error.problems) from None
            raise
