"""Cloud DNS, and records published at other DNS hosts."""

import ipaddress
from dataclasses import dataclass, field

from rampway.sandbox.controls import read
from rampway.sandbox.router import Router
from rampway.sandbox.wire import ApiError, Json, Request, page, timestamp
from rampway.sandbox.world import World

Records = dict[tuple[str, str], Json]  # record sets, by name and type

_NAME_SERVERS = [f"ns-cloud-b{number}.googledomains.com." for number in range(1, 5)]
_REASONS = {
    "notFound": ("NOT_FOUND", 404),
    "alreadyExists": ("ALREADY_EXISTS", 409),
    "conditionNotMet": ("FAILED_PRECONDITION", 412),
}


def _refusal(reason: str, message: str) -> ApiError:
    status, code = _REASONS.get(reason, ("INVALID_ARGUMENT", 400))
    errors = [{"message": message, "domain": "global", "reason": reason}]
    return ApiError(status, message, code=code, errors=errors)


def _invalid(where: str, value: object) -> ApiError:
    return _refusal("invalid", f"Invalid value for '{where}': '{value}'")


def _absent(where: str, name: str) -> ApiError:
    return _refusal("notFound", f"The '{where}' resource named '{name}' does not exist.")


def _record_set(given: Json) -> Json:
    return {
        "name": given.get("name", "").lower(),
        "type": given.get("type", ""),
        "ttl": given.get("ttl", 0),
        "rrdatas": given.get("rrdatas", []),
        "signatureRrdatas": [],
        "kind": "dns#resourceRecordSet",
    }


@dataclass
class _Zone:
    view: Json
    records: Records
    served: Records = field(default_factory=dict)  # what resolvers see: the last change done
    changes: list[Json] = field(default_factory=list)


class Dns:
    def __init__(self, world: World) -> None:
        self._world = world
        self._zones: dict[str, dict[str, _Zone]] = {}  # by project number, then name
        self._outside: Records = {}
        world.durations["dns.change"] = 5.0

    def resolve(self, name: str, kind: str) -> list[str]:
        """What the internet sees. Every public zone counts as delegated."""
        zones = [zone for owned in self._zones.values() for zone in owned.values()]
        sources = [self._outside, *(z.served for z in zones if z.view["visibility"] == "public")]
        key = (f"{name}.", kind)
        return next((records[key]["rrdatas"] for records in sources if key in records), [])

    def list_zones(self, request: Request) -> Json:
        zones, wanted = self._zones_of(request.params["project"]), request.arg("dnsName")
        if wanted and not wanted.endswith("."):
            raise _invalid("parameters.dnsName", wanted)
        found = [zone.view for zone in zones.values() if wanted in ("", zone.view["dnsName"])]
        return _listing(request, "managedZones", "managedZones", found)

    def get_zone(self, request: Request) -> Json:
        return self._zone(request).view

    def list_records(self, request: Request) -> Json:
        records, name, kind = self._zone(request).records, request.arg("name"), request.arg("type")
        if (name or kind) and not name.endswith("."):
            raise _invalid("parameters.name", name)
        found = [
            record
            for key, record in sorted(records.items())
            if name.lower() in ("", key[0]) and kind in ("", key[1])
        ]
        return _listing(request, "resourceRecordSets", "rrsets", found)

    def get_record(self, request: Request) -> Json:
        key = (request.params["name"].lower(), request.params["type"])
        if key not in self._zone(request).records:
            raise _absent("parameters.name", key[0])
        return self._zone(request).records[key]

    def change(self, request: Request) -> Json:
        zone = self._zone(request)
        additions, deletions = (
            [_record_set(given) for given in request.json.get(key, ())]
            for key in ("additions", "deletions")
        )
        if not (additions or deletions):
            raise _refusal("required", "The 'entity.change' parameter is required but was missing.")
        records = dict(zone.records)  # a change is atomic
        for index, record in enumerate(deletions):
            _delete(records, record, f"entity.change.deletions[{index}]")
        for index, record in enumerate(additions):
            _add(records, record, zone.view["dnsName"], f"entity.change.additions[{index}]")
        change = {
            "additions": additions,
            "deletions": deletions,
            "startTime": timestamp(self._world.now),
            "id": str(len(zone.changes) + 1),
            "status": "pending",
            "kind": "dns#change",
        }

        def finish() -> None:
            change["status"], zone.served = "done", records

        zone.records = records
        zone.changes.append(change)
        self._world.after("dns.change", finish)
        return change

    def get_change(self, request: Request) -> Json:
        for change in self._zone(request).changes:
            if change["id"] == request.params["id"]:
                return change
        raise _absent("parameters.changeId", request.params["id"])

    def add_zone(self, request: Request) -> Json:
        kinds = {"project": str, "zone": str, "domain": str, "private": bool}
        body = read(request, kinds, "project", "zone", "domain")
        zone = self._new_zone(body["zone"], body["domain"], body.get("private", False))
        self._zones_of(body["project"])[body["zone"]] = zone
        return zone.view

    def remove_zone(self, request: Request) -> Json:
        body = read(request, {"project": str, "zone": str}, "project", "zone")
        if not self._zones_of(body["project"]).pop(body["zone"], None):
            raise _absent("zone", body["zone"])
        return {}

    def publish(self, request: Request) -> Json:
        body = read(request, {"name": str, "type": str, "rrdatas": list}, "name", "type", "rrdatas")
        record = _record_set(body | {"name": body["name"].rstrip(".") + "."})
        self._outside[record["name"], record["type"]] = record
        return record

    def _zones_of(self, project: str) -> dict[str, _Zone]:
        number = self._world.project(project).number
        if number not in self._zones:
            self._zones[number] = {"example-com": self._new_zone("example-com", "example.com")}
        return self._zones[number]

    def _zone(self, request: Request) -> _Zone:
        zones, name = self._zones_of(request.params["project"]), request.params["zone"]
        if name not in zones:
            raise _absent("parameters.managedZone", name)
        return zones[name]

    def _new_zone(self, name: str, domain: str, private: bool = False) -> _Zone:
        apex = domain.rstrip(".") + "."
        view = {
            "name": name,
            "dnsName": apex,
            "id": str(self._world.random.getrandbits(62)),
            "nameServers": _NAME_SERVERS,
            "creationTime": timestamp(self._world.now),
            "visibility": "private" if private else "public",
            "kind": "dns#managedZone",
        }
        authority = f"{_NAME_SERVERS[0]} cloud-dns-hostmaster.google.com. 1 21600 3600 259200 300"
        records = {
            (apex, kind): _record_set({"name": apex, "type": kind, "ttl": 21600, "rrdatas": data})
            for kind, data in (("NS", _NAME_SERVERS), ("SOA", [authority]))
        }
        return _Zone(view, records)


def _listing(request: Request, kind: str, key: str, items: list[Json]) -> Json:
    found = page(request, key, items, size="maxResults")
    return {key: [], **found, "kind": f"dns#{kind}ListResponse"}


def _delete(records: Records, record: Json, where: str) -> None:
    stored = records.pop((record["name"], record["type"]), None)
    if stored is None:
        raise _absent(where, f"{record['name']} ({record['type']})")
    if (stored["ttl"], set(stored["rrdatas"])) != (record["ttl"], set(record["rrdatas"])):
        raise _refusal("conditionNotMet", f"Precondition not met for '{where}'")


def _add(records: Records, record: Json, apex: str, where: str) -> None:
    name, kind = record["name"], record["type"]
    if not f".{name}".endswith(f".{apex}"):
        raise _invalid(f"{where}.name", name)
    if not _is_valid(kind, record["rrdatas"]):
        raise _invalid(f"{where}.rrdata", record["rrdatas"])
    if (name, kind) in records:
        message = f"The resource '{where}' named '{name} ({kind})' already exists"
        raise _refusal("alreadyExists", message)
    others = {other for owner, other in records if owner == name}
    if others and "CNAME" in {kind, *others}:
        raise _refusal(
            "cnameResourceRecordSetConflict",
            f"The resource record set '{where}' is invalid because the DNS name '{name}' may have "
            "either one CNAME resource record set or resource record sets of other types, "
            "but not both.",
        )
    records[name, kind] = record


def _is_valid(kind: str, values: list[str]) -> bool:
    if kind == "CNAME":
        return len(values) == 1 and values[0].endswith(".")
    if kind not in ("A", "AAAA"):
        return bool(kind and values)
    try:
        return {ipaddress.ip_address(value).version for value in values} == {
            4 if kind == "A" else 6
        }
    except ValueError:
        return False


def install(router: Router, world: World) -> None:
    dns, zones = world.part(Dns), "/dns/v1/projects/{project}/managedZones"
    for method, path, handler, permission in (
        ("GET", "", dns.list_zones, "managedZones.list"),
        ("GET", "/{zone}", dns.get_zone, "managedZones.get"),
        ("GET", "/{zone}/rrsets", dns.list_records, "resourceRecordSets.list"),
        ("GET", "/{zone}/rrsets/{name}/{type}", dns.get_record, "resourceRecordSets.get"),
        ("POST", "/{zone}/changes", dns.change, "changes.create"),
        ("GET", "/{zone}/changes/{id}", dns.get_change, "changes.get"),
    ):
        router.add(method, zones + path, handler, api="dns", permission=f"dns.{permission}")
    router.add("POST", "/sandbox/dns:add-zone", dns.add_zone)
    router.add("POST", "/sandbox/dns:remove-zone", dns.remove_zone)
    router.add("POST", "/sandbox/dns:publish", dns.publish)
