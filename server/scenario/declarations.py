"""What a game module adds to its scenario, and which protocol the two together need."""

from typing import NamedTuple

from hordegrid.netcode.replication.wire.fields import STANDARD_FIELDS, Field
from hordegrid.server.scenario.model import Scenario


class Declarations(NamedTuple):
    fields: tuple[Field, ...] = STANDARD_FIELDS
    buttons: tuple[str, ...] = ()
    axes: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    events: tuple[str, ...] = ()

    @property
    def has_controls(self) -> bool:
        return bool(self.buttons or self.axes)

    @property
    def protocol_2_feature(self) -> str | None:
        if any(field != Field(field.name, field.default) for field in self.fields):
            return "private, float or id fields"
        return "its own inputs" if self.has_controls else None


class ProtocolNeed:
    """A world that has once used something that protocol 1 lacks needs protocol 2 for good."""

    def __init__(self, scenario: Scenario, declarations: Declarations) -> None:
        self.feature = scenario.protocol_2_feature or declarations.protocol_2_feature
        """The first such thing."""

    @property
    def version(self) -> int:
        return 2 if self.feature else 1

    def use(self, feature: str) -> None:
        self.feature = self.feature or feature
