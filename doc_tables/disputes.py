def regions() -> dict[str, str]:
    return {}
