"""Cloud Run services and revisions, as raw v2 JSON.

The typed client drops fields it does not know, and is too slow to import for a rollback.
"""

from collections.abc import Callable, Iterable, Sequence

from rampway.google.calls import Json, T, segment
from rampway.google.policies import POLICY_VERSION, PolicyAdapter, members
from rampway.google.quota import RUN_WRITES, budget

_INVOKER = "roles/run.invoker"


class Run(PolicyAdapter):
    host = "run.googleapis.com"
    read_role = write_role = "roles/run.developer"

    def service(self, name: str) -> Json | None:
        return self._find(f"read service {name}", lambda: self._send("GET", self._path(name)))

    def services(self) -> list[Json]:
        return self._all("list Cloud Run services", self._services, "services")

    def create(self, name: str, body: Json) -> Json:
        """Begin creating a service, and return it as Google accepted it."""
        # Google refuses a name in the body of a create.
        unnamed = {field: value for field, value in body.items() if field != "name"}
        return _accepted(
            self._write(
                f"create service {name}",
                lambda: self._send("POST", self._services, unnamed, {"serviceId": name}),
            )
        )

    def patch(
        self, name: str, body: Json, mask: Sequence[str], *, force_revision: bool = False
    ) -> Json:
        """Begin changing the masked fields, and return the service as Google accepted it."""
        if not mask:
            raise ValueError("a patch without a mask would replace the whole service")
        # Cloud Run ignores an etag that the mask does not name.
        fields = dict.fromkeys([*mask, "etag"] if body.get("etag") else mask)
        query = {
            "updateMask": ",".join(fields),
            "forceNewRevision": "true" if force_revision else None,
        }
        return _accepted(
            self._write(
                f"update service {name}", lambda: self._send("PATCH", self._path(name), body, query)
            )
        )

    def revision(self, service: str, name: str) -> Json | None:
        path = self._revision_path(service, name)
        return self._find(f"read revision {name}", lambda: self._send("GET", path))

    def revisions(self, service: str) -> list[Json]:
        """Newest first."""
        path = f"{self._path(service)}/revisions"
        return self._all(f"list the revisions of {service}", path, "revisions")

    def delete_revision(self, service: str, name: str) -> None:
        """Begin deleting a revision. One that is already gone is no error."""
        path = self._revision_path(service, name)
        self._write_unless(404, f"delete revision {name}", lambda: self._send("DELETE", path))

    def invokers(self, name: str) -> set[str]:
        """Who may call the service by a grant on it that has no condition."""
        return members(self._policy(name), _INVOKER)

    def change_invokers(
        self,
        name: str,
        add: Iterable[str] = (),
        remove: Iterable[str] = (),
        *,
        provided: Callable[[], bool] = lambda: True,
        fence: bool = False,
    ) -> None:
        """`provided` is asked between the policy's read and its write. With `fence`, even an
        unchanged policy is written, so that whoever read it earlier holds a stale etag."""
        policy = self._policy(name)
        if provided():
            self._change_members(
                self._path(name),
                policy,
                _INVOKER,
                add=add,
                remove=remove,
                admin_role="roles/run.admin",
                always=fence,
            )

    def missing_permissions(self, name: str, permissions: Iterable[str]) -> set[str]:
        wanted = set(permissions)
        if not wanted:
            return wanted
        path = f"{self._path(name)}:testIamPermissions"
        held = self._find(
            f"check permissions on service {name}",
            lambda: self._send("POST", path, {"permissions": sorted(wanted)}),
        )
        return wanted - set((held or {}).get("permissions", []))

    def _write(self, what: str, call: Callable[[], T], *, role: str = "") -> T:
        address = self._connection.endpoint(self.host)
        budget(RUN_WRITES, address, self._project, self._region).spend(self._clock)
        return super()._write(what, call, role=role)

    @property
    def _services(self) -> str:
        return f"/v2/projects/{self._project}/locations/{self._region}/services"

    def _path(self, name: str) -> str:
        return f"{self._services}/{segment(name)}"

    def _revision_path(self, service: str, name: str) -> str:
        # A service names its latest revisions by full path, and its traffic targets bare.
        return f"{self._path(service)}/revisions/{segment(name.rpartition('/')[2])}"

    def _all(self, what: str, path: str, field: str) -> list[Json]:
        return list(
            self._list(
                what, field, lambda token: self._send("GET", path, query={"pageToken": token})
            )
        )

    def _policy(self, name: str) -> Json:
        path = f"{self._path(name)}:getIamPolicy"
        query = {"options.requestedPolicyVersion": POLICY_VERSION}
        what = f"read the IAM policy of {name}"
        return self._find(what, lambda: self._send("GET", path, query=query)) or {}


def _accepted(operation: Json) -> Json:
    return {key: value for key, value in operation.get("metadata", {}).items() if key != "@type"}
