"""The names under which a spec's environments and regions are registered."""

import re
from collections import Counter
from pathlib import Path

from rampway.errors import Problem, Refused
from rampway.spec.bundle import Bundle, bundle_from, read_tree, with_files
from rampway.spec.checks import check
from rampway.spec.fleet import expand, is_chosen, none_chosen


def named_bundles(
    path: Path,
    environment: str | None = None,
    region: str | None = None,
    *,
    name: str | None = None,
) -> dict[str, Bundle]:
    """SERVICE, then its environment if it has one, then its region if there are several."""
    if name is not None and not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,99}", name):
        cure = "Use lower-case letters, digits and dashes."
        raise Refused(Problem(f"{name[:100]!r} cannot name a block", cure, field="--name"))
    targets = expand(read_tree(path))
    regions = Counter(place.environment for place, _ in targets)
    found = {}
    for place, tree in targets:
        if is_chosen(place, environment, region):
            bundle = with_files(bundle_from(tree))
            if problems := check(bundle):
                raise Refused(*problems)
            several = regions[place.environment] > 1
            parts = (name or bundle.spec.service.name, place.environment, several and place.region)
            found["-".join(part for part in parts if isinstance(part, str))] = bundle
    if not found:
        raise none_chosen(str(path), [place for place, _ in targets], environment, region)
    return found
