"""The trips and the attacks of `fleetveil run city`."""

from doc_tables.markdown import table
from doc_tables.summaries import summary

PAGE = "docs/city.md"


def regions() -> dict[str, str]:
    city = summary("city")
    learned = {
        "Learned without privacy": city.where(mechanism="none"),
        "Learned under `split`, at ε = 3 per run": city.where(mechanism="split", epsilon=3),
        "Learned under `split`, at ε = 1 per run": city.where(mechanism="split", epsilon=1),
        "Learned under local noise (`clip_noise`), at ε = 3 per run": city.where(mechanism="clip_noise"),
    }
    rows = []
    for name, cells in learned.items():
        trip = cells.estimate("travel_time_s")
        slowest = cells.mean("slowest_tenth_time_s")
        everyone = cells.mean("all_traffic_time_s")
        rows.append([name, f"{trip:.1f}", trip.each_seed(".1f"), f"{slowest:.0f}", f"{everyone:.1f}"])
    header = ["the fleet's routes", "mean trip, s", "each seed, s", "slowest tenth, s", "all traffic, s"]
    return {"trips": table(header, rows)}
