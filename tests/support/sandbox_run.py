"""Short ways to write to one Cloud Run service in the sandbox's own tests."""

PROJECT, REGION = "acme", "europe-west1"
SERVICES = f"/v2/projects/{PROJECT}/locations/{REGION}/services"
ORDERS = f"{SERVICES}/orders"


def image(tag):
    return f"gcr.io/acme/orders:{tag}"


def deploy(sandbox, tag="v1", **service):
    return sandbox.deploy(PROJECT, REGION, "orders", image(tag), **service)


def template(tag="v1", **container):
    return {"containers": [{"image": image(tag), **container}]}


def patch(sandbox, mask, status=200, **body):
    return sandbox.call("PATCH", f"{ORDERS}?updateMask={mask}", body, status=status)


def settled(sandbox):
    sandbox.advance(30)
    return sandbox.call("GET", ORDERS)


def target(revision, percent, **more):
    return {"type": 2, "revision": f"orders-{revision}", "percent": percent, **more}


def canary(sandbox, tag, percent, **service):
    """orders-old runs v1; orders-new runs `tag`, with that share and the tag `next`."""
    deploy(sandbox, template={"revision": "orders-old"})
    traffic = [target("old", 100 - percent), target("new", percent, tag="next")]
    return deploy(sandbox, tag, template={"revision": "orders-new"}, traffic=traffic, **service)


def grant(sandbox, resource, role, member):
    policy = {"bindings": [{"role": f"roles/{role}", "members": [member]}]}
    return sandbox.call("POST", f"{resource}:setIamPolicy", {"policy": policy})
