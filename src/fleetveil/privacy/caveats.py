"""What a run's ε leaves out, in the words that the report and the commands print beside it."""

TRIPS = (
    "The run's ε holds the other vehicles' inputs fixed. But vehicles observe each other's traffic, so one "
    "trip changes the others' updates too, and the ε does not bound what is learnt of a trip."
)
STEERED_CONTACTS = (
    "A vehicle picks its route with its own model, which has no noise. So where it meets the RSU reveals "
    "something of its update, outside any ε."
)
COMMUTERS_CONTACTS = (
    "When and at which RSU a commuter is reached follows from its trip. So its contacts give away where it "
    "lives, outside any ε."
)
ZONES = (
    "federation.grouping=zone forms groups by origin, and every message's header has the group's number. "
    "That number alone can name a vehicle's origin, under any mechanism and any ε."
)


def of_run(
    task_drives: bool, link_needs_positions: bool, in_a_city: bool = False, public_route: bool = False
) -> list[str]:
    """Return the sentences that must stand beside the ε of a run with such a task and link."""
    caveats = [TRIPS] if task_drives else []
    if link_needs_positions and in_a_city:
        caveats.append(COMMUTERS_CONTACTS)
    elif link_needs_positions and task_drives and not public_route:
        caveats.append(STEERED_CONTACTS)
    return caveats
