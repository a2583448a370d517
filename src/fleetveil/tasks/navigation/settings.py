"""The settings of the navigation task. Their defaults are the same for every city."""

from pydantic import Field

from fleetveil.registry import Settings


class NavigationSettings(Settings):
    longest_delay_s: float = Field(default=120.0, gt=0)
    """Longest delay on one link that a report counts. A longer one counts as this long."""
    least_gain: float = Field(default=0.05, ge=0, lt=1)
    """Share of its time that a trip must be expected to save before a vehicle leaves the map's route. It
    keeps noise from sending vehicles on detours where there is nothing to learn."""
    stretch_m: float = Field(default=200.0, ge=0)
    """Length of the stretches of road whose links are reported together. The default is about the queue at
    a busy signal, and 0 reports each link alone."""
