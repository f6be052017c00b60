"""A revision template in both spellings: v2's, which is stored, and Knative's."""

from rampway.sandbox.run import annotations as marks
from rampway.sandbox.run.annotations import BOOLEAN, JSON, RUN
from rampway.sandbox.run.checks import RESERVED_NAMESPACES, refusal
from rampway.sandbox.run.shapes import secret_references, serving_container, tidy
from rampway.sandbox.wire import Json, present

_SHARED = ("name", "image", "command", "args", "workingDir", "ports", "volumeMounts")
_SHARED_PROBES = ("startupProbe", "livenessProbe", "readinessProbe")
_CLOUD_SQL = "cloudsql"  # v2 shows v1's annotation as a volume of this name, mounted at /cloudsql
_GCS_DRIVER = "gcsfuse.run.googleapis.com"


def pick(message: Json, *names: str) -> Json:
    return {name: message[name] for name in names if name in message}


def marks_of(metadata: Json, *, reserved: bool) -> Json:
    """Labels and annotations: those in Google's namespaces, which v2 hides, or the others."""
    return present(
        {
            kind: {
                key: value
                for key, value in metadata.get(kind, {}).items()
                if key.startswith(RESERVED_NAMESPACES) == reserved
            }
            for kind in ("labels", "annotations")
        }
    )


def merge_marks(*holders: Json) -> Json:
    return present(
        {
            kind: {key: value for holder in holders for key, value in holder.get(kind, {}).items()}
            for kind in ("labels", "annotations")
        }
    )


def _aliases(annotations: Json) -> dict[str, str]:
    pairs = (pair.partition(":") for pair in annotations.get(RUN + "secrets", "").split(","))
    return {alias.strip(): secret.strip() for alias, _, secret in pairs if secret}


def to_v1(template: Json, written: Json) -> Json:
    """`written` has the reserved marks as a v1 client sent them, if one sent this template."""
    written = written or {"annotations": _annotations(template)}
    names = {path: alias for alias, path in _aliases(written.get("annotations", {})).items()}
    volumes = template.get("volumes", ())
    hidden = {volume.get("name") for volume in volumes if "cloudSqlInstance" in volume}
    accelerator = template.get("nodeSelector", {}).get("accelerator")
    spec = {
        "containerConcurrency": template["maxInstanceRequestConcurrency"],
        "timeoutSeconds": int(float(template["timeout"][:-1])),
        "serviceAccountName": template["serviceAccount"],
        "containers": [_container_to_v1(each, names, hidden) for each in template["containers"]],
        "volumes": [_volume_to_v1(v, names) for v in volumes if v.get("name") not in hidden],
        "nodeSelector": accelerator and {RUN + "accelerator": accelerator},
    }
    metadata = {"name": template.get("revision"), **merge_marks(template, written)}
    return {"metadata": present(metadata), "spec": present(spec)}


def _annotations(template: Json) -> dict[str, str]:
    resources = serving_container(template)["resources"]
    paths = dict.fromkeys(name for _, name, _ in secret_references(template) if "/" in name)
    sockets = (volume.get("cloudSqlInstance", {}) for volume in template.get("volumes", ()))
    order = {c.get("name"): c["dependsOn"] for c in template["containers"] if "dependsOn" in c}
    derived = {
        "cpu-throttling": "" if resources.get("cpuIdle") else "false",
        "startup-cpu-boost": "true" if resources.get("startupCpuBoost") else "",
        "secrets": ",".join(f"secret-alias-{i}:{path}" for i, path in enumerate(paths, 1)),
        "cloudsql-instances": ",".join(name for s in sockets for name in s.get("instances", ())),
        "container-dependencies": JSON.to_text(order) if order else "",
    }
    more = {RUN + key: text for key, text in derived.items() if text}
    return marks.write(marks.TEMPLATE, template) | more


def _container_to_v1(container: Json, aliases: dict[str, str], hidden: set[str]) -> Json:
    def variable(given: Json) -> Json:
        if "valueSource" not in given:
            return present(given)
        key = given["valueSource"]["secretKeyRef"]
        name = aliases.get(key["secret"], key["secret"])
        reference = {"key": key.get("version", "latest"), "name": name}
        return {"name": given["name"], "valueFrom": {"secretKeyRef": reference}}

    respelled = {
        "env": [variable(given) for given in container.get("env", ())],
        "resources": pick(container["resources"], "limits"),
        "volumeMounts": [m for m in container.get("volumeMounts", ()) if m["name"] not in hidden],
    }
    return present(pick(container, *_SHARED, *_SHARED_PROBES) | respelled)


def _volume_to_v1(volume: Json, aliases: dict[str, str]) -> Json:
    shown = pick(volume, "name", "nfs")
    if source := volume.get("secret"):
        items = [
            {"key": item.get("version", "latest"), **pick(item, "path", "mode")}
            for item in source.get("items", ())
        ]
        name = aliases.get(source["secret"], source["secret"])
        shown["secret"] = present(
            {"secretName": name, "items": items, **pick(source, "defaultMode")}
        )
    if "emptyDir" in volume:
        medium = volume["emptyDir"].get("medium", "MEMORY").title()
        shown["emptyDir"] = {**volume["emptyDir"], "medium": medium}
    if source := volume.get("gcs"):
        options = ",".join(source.get("mountOptions", ()))
        attributes = present({"bucketName": source.get("bucket"), "mountOptions": options})
        shown["csi"] = {"driver": _GCS_DRIVER, "volumeAttributes": attributes}
        shown["csi"] |= pick(source, "readOnly")
    return shown


def from_v1(given: Json) -> Json:
    metadata, spec = given.get("metadata", {}), given.get("spec", {})
    annotations = metadata.get("annotations", {})
    containers = [_container_from_v1(each, annotations) for each in spec.get("containers", ())]
    volumes = [_volume_from_v1(each, _aliases(annotations)) for each in spec.get("volumes", ())]
    if instances := annotations.get(RUN + "cloudsql-instances"):
        volumes.append(
            {"name": _CLOUD_SQL, "cloudSqlInstance": {"instances": instances.split(",")}}
        )
        for container in [each for each in containers if "ports" in each] or containers[:1]:
            mount = {"name": _CLOUD_SQL, "mountPath": f"/{_CLOUD_SQL}"}
            container["volumeMounts"] = [*container["volumeMounts"], mount]
    template = {
        "revision": metadata.get("name"),
        **marks_of(metadata, reserved=False),
        **marks.read(marks.TEMPLATE, annotations),
        "maxInstanceRequestConcurrency": spec.get("containerConcurrency"),
        "timeout": f"{spec['timeoutSeconds']}s" if spec.get("timeoutSeconds") else None,
        "serviceAccount": spec.get("serviceAccountName"),
        "containers": containers,
        "volumes": volumes,
        "nodeSelector": {"accelerator": spec.get("nodeSelector", {}).get(RUN + "accelerator")},
    }
    return tidy(template)


def _secret(name: str, aliases: dict[str, str]) -> str:
    if "/" in name:
        advice = f"name another project's secret by an alias from {RUN}secrets."
        raise refusal([("spec.template.spec", f"'{name}' is not a secret's name: {advice}")])
    return aliases.get(name, name)


def _container_from_v1(container: Json, annotations: Json) -> Json:
    def variable(given: Json) -> Json:
        key = given.get("valueFrom", {}).get("secretKeyRef")
        if not key:
            return pick(given, "name", "value")
        secret = _secret(key.get("name", ""), _aliases(annotations))
        reference = {"secret": secret, "version": key.get("key")}
        return {**pick(given, "name"), "valueSource": {"secretKeyRef": reference}}

    order = marks.value(annotations, RUN + "container-dependencies", JSON, {})
    ports = [pick(port, "name", "containerPort") for port in container.get("ports", ())]
    mounts = container.get("volumeMounts", ())
    return {
        **pick(container, *_SHARED, *_SHARED_PROBES),
        **present({"ports": ports}),
        "volumeMounts": [pick(mount, "name", "mountPath", "subPath") for mount in mounts],
        "env": [variable(given) for given in container.get("env", ())],
        "dependsOn": order.get(container.get("name")),
        "resources": {
            **pick(container.get("resources", {}), "limits"),
            "cpuIdle": marks.value(annotations, RUN + "cpu-throttling", BOOLEAN, True),
            "startupCpuBoost": marks.value(annotations, RUN + "startup-cpu-boost", BOOLEAN, False),
        },
    }


def _volume_from_v1(volume: Json, aliases: dict[str, str]) -> Json:
    stored = pick(volume, "name", "nfs")
    if source := volume.get("secret"):
        stored["secret"] = {
            "secret": _secret(source.get("secretName", ""), aliases),
            "items": [
                {"version": item.get("key"), **pick(item, "path", "mode")}
                for item in source.get("items", ())
            ],
            **pick(source, "defaultMode"),
        }
    if "emptyDir" in volume:
        medium = volume["emptyDir"].get("medium", "Memory").upper()
        stored["emptyDir"] = {**volume["emptyDir"], "medium": medium}
    if source := volume.get("csi"):
        attributes = source.get("volumeAttributes", {})
        stored["gcs"] = {
            "bucket": attributes.get("bucketName"),
            "mountOptions": list(filter(None, attributes.get("mountOptions", "").split(","))),
            **pick(source, "readOnly"),
        }
    return stored
