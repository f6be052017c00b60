import pytest

from tests.survival.scene import Scene
from tests.survival.stories import RELEASES


@pytest.fixture
def scene_of(tmp_path):
    """Makes the scene of a story, and fails the test if an invariant was broken in it."""
    made = []

    def make(name, **options):
        made.append(Scene(RELEASES[name], tmp_path, **options))
        return made[-1]

    yield make
    for scene in made:
        scene.watch.verify()
