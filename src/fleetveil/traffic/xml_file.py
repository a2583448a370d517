"""Reads a user's XML file, however it was packed or encoded."""

import re
from pathlib import Path
from xml.parsers import expat

from fleetveil import limits
from fleetveil.errors import InputError
from fleetveil.files import decode, read_file


def read(path: Path, key: str) -> tuple[str, bytes]:
    """The root element's name, and the content as well-formed UTF-8."""
    raw = read_file(path, limits.MAP_BYTES)
    if b"OSMHeader" in raw[:64]:
        raise InputError(
            f"{key}: {path} is in PBF form. Convert it, as by `osmium cat IN.osm.pbf -o OUT.osm`."
        )
    declared = re.match(rb"\s*<\?xml[^>]*encoding=[\"'](?!utf)([\w-]+)", raw, re.IGNORECASE)
    try:
        text = raw.decode(declared[1].decode()) if declared else decode(raw)
    except (LookupError, UnicodeDecodeError):
        text = decode(raw)
    # The declaration goes, since it may name the old encoding, but its lines stay for the messages.
    content = (
        re.sub(r"\A\s*<\?xml[^>]*>", lambda found: "\n" * found[0].count("\n"), text)
        .rstrip("\0\x1a")
        .encode()
    )
    parser, roots = expat.ParserCreate(), []

    def first_element(name: str, _: object) -> None:
        roots.append(name)
        parser.StartElementHandler = None

    def refuse_entities(*_: object) -> None:
        raise InputError(f"{key}: {path} declares XML entities, which SUMO's files never need. Remove them.")

    parser.StartElementHandler, parser.EntityDeclHandler = first_element, refuse_entities
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise InputError(
            f"{key}: {path} is not whole, well-formed XML ({error}). Save or export it again."
        ) from None
    return roots[0], content
