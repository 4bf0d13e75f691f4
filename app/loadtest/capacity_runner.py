"""Running the trials of a capacity search, each with a fresh server and swarm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import ValidationError

from hordegrid.client_sim.client.control_client import ClientError
from hordegrid.client_sim.swarm.processes import BadInputError, ChildError
from hordegrid.loadtest.capacity import Trial
from hordegrid.loadtest.capacity_report import format_load, format_outcome
from hordegrid.loadtest.capacity_trial import assess
from hordegrid.loadtest.run import LoadTest, OwnServer
from hordegrid.netcode.link import Netem
from hordegrid.report.thresholds import Threshold
from hordegrid.server.scenario.loader import explain
from hordegrid.server.scenario.model import Scenario


@dataclass(frozen=True)
class TrialRunner:
    vary: str
    """The load to vary: "clients", "monsters" or "loss"."""
    scenario: Scenario
    template: LoadTest
    """Each trial runs a copy of it, with the trial's own load and duration."""
    netem: Netem
    """The impairment to which `vary="loss"` adds its loss."""
    thresholds: Sequence[Threshold]
    own: OwnServer | None = None

    async def run(self, value: float, duration_s: float) -> Trial | None:
        """Return None if the user interrupted the trial."""
        progress, load = self.template.progress, format_load(self.vary, value)
        progress.say(f"Trying {load} for {duration_s:g} s")
        try:
            trial = await self._measure(value, duration_s)
        except BadInputError:
            raise
        except (ClientError, ChildError) as error:
            trial = Trial(value, 0, broken=(str(error),))
        except ValidationError as error:
            trial = Trial(value, 0, broken=(f"the scenario's {explain(error, Scenario)}",))
        if self.template.stop.is_set():
            return None
        progress.say(f"{load}: {format_outcome(trial)}")
        return trial

    async def _measure(self, value: float, duration_s: float) -> Trial:
        scenario, plan = self.scenario, self.template.plan
        if self.vary == "clients":
            plan = replace(plan, clients=int(value))
        elif self.vary == "monsters":
            scenario = scenario.with_monsters(int(value))
        else:
            plan = replace(plan, netem=str(replace(self.netem, loss=value)))
        test = replace(self.template, plan=plan, duration_s=duration_s)
        report = await test.with_own_server(scenario, own=self.own)
        return assess(value, report, list(self.thresholds))
