"""The scenes of which traces are made."""

from tests.conformance import connection_scenes, player_scenes, replica_scenes

SCENES = {
    scene.__name__: scene
    for module in (connection_scenes, replica_scenes, player_scenes)
    for scene in module.SCENES
}


def record(name, seed):
    """Return a trace's lines. A seed gives the same ones again, but for the keys."""
    return SCENES[name](seed)
