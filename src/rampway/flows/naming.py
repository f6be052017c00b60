"""The names under which a spec's environments and regions are registered."""

import re
from pathlib import Path

from rampway.errors import Problem, Refused
from rampway.spec.bundle import Bundle, bundle_from, read_tree, with_files
from rampway.spec.checks import check
from rampway.spec.fleet import block_name, expand, is_chosen, none_chosen


def named_bundles(
    path: Path,
    environment: str | None = None,
    region: str | None = None,
    *,
    name: str | None = None,
) -> dict[str, Bundle]:
    if name is not None and not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,99}", name):
        cure = "Use lower-case letters, digits and dashes."
        raise Refused(Problem(f"{name[:100]!r} cannot name a block", cure, field="--name"))
    targets = expand(read_tree(path))
    places = [place for place, _ in targets]
    found = {}
    for place, tree in targets:
        if is_chosen(place, environment, region):
            bundle = with_files(bundle_from(tree))
            if problems := check(bundle):
                raise Refused(*problems)
            found[block_name(name or bundle.spec.service.name, place, places)] = bundle
    if not found:
        raise none_chosen(str(path), places, environment, region)
    return found
