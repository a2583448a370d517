"""The origin attack in a city, which names the zone in which each vehicle lives."""
