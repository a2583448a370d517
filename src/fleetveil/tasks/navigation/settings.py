"""The settings of the navigation task. Their defaults are the same for every city."""

from pydantic import Field

from fleetveil.registry import Settings


class NavigationSettings(Settings):
    longest_delay_s: float = Field(default=120.0, gt=0)
    """Longest delay on one link that a report counts. A longer one counts as this long."""
    prior_spread_s: float = Field(default=10.0, gt=0)
    """Standard deviation that delays are expected to have around the map's times. A smaller one trusts the
    map more, and the reports less."""
