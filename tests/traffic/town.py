"""A made-up town as an OpenStreetMap extract: lights, two lanes, a bus road, a footway, short blocks,
an island."""

_EAST_M, _NORTH_M = (0, 150, 172, 330, 480), (0, 130, 260, 390)


def extract():
    def node(number, x, y, tags=""):
        return (
            f'<node id="{number}" lat="{44.5 + y / 111_200:.7f}" lon="{11.3 + x / 79_300:.7f}">{tags}</node>'
        )

    def way(number, nodes, **tags):
        parts = [f'<nd ref="{n}"/>' for n in nodes] + [f'<tag k="{k}" v="{v}"/>' for k, v in tags.items()]
        return f'<way id="{number}">{"".join(parts)}</way>'

    light = '<tag k="highway" v="traffic_signals"/>'
    lines = [
        node(10 * row + column + 1, x, y, light * ((row, column) == (1, 3)))
        for row, y in enumerate(_NORTH_M)
        for column, x in enumerate(_EAST_M)
    ]
    lines += [node(91, 900, 0), node(92, 1100, 0)]
    for row in range(len(_NORTH_M)):
        kind = (
            {"highway": "secondary", "lanes": 4, "maxspeed": 50} if row == 1 else {"highway": "residential"}
        )
        lines.append(way(100 + row, range(10 * row + 1, 10 * row + 6), name="Via dell'Università", **kind))
    lines += [
        way(200 + column, range(column + 1, 40, 10), highway="residential") for column in range(len(_EAST_M))
    ]
    lines += [
        way(300, [1, 12], highway="footway"),
        way(301, [24, 35], highway="residential", access="no", bus="yes"),
    ]
    lines.append(way(302, [91, 92], highway="residential"))
    return '<?xml version="1.0" encoding="UTF-8"?>\n<osm version="0.6">\n' + "\n".join(lines) + "\n</osm>\n"
