"""Reads a user's XML file, however it was packed or encoded."""

import contextlib
import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from fleetveil import limits
from fleetveil.errors import InputError
from fleetveil.files import decode, read_file

_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
_ENCODING_OTHER_THAN_UTF = re.compile(rb"\s*<\?xml[^>]*encoding=[\"'](?!utf)([\w-]+)", re.IGNORECASE)
_PADDING = "\0\x1a"  # Some programs end a file with zeros, or with DOS's end-of-file mark.


def read(path: Path, key: str) -> tuple[str, bytes]:
    """Return the root element's name, and the content as well-formed UTF-8. Errors name the config key."""
    raw = read_file(path, limits.MAP_BYTES)
    if b"OSMHeader" in raw[:64]:
        raise InputError(
            f"{key}: {path} is in PBF form. Convert it, as by `osmium cat IN.osm.pbf -o OUT.osm`."
        )
    # The declaration goes, since it may name the old encoding, but its lines stay for the messages.
    text = _DECLARATION.sub(lambda declaration: "\n" * declaration[0].count("\n"), _text(raw))
    content = text.rstrip(_PADDING).encode()
    return _root_name(content, path, key), content


def parse(content: bytes) -> Element:
    """Return the elements of what `read` returned. As in SUMO, namespaces mean nothing."""
    builder = TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.Parse(content, True)
    return builder.close()


def _text(raw: bytes) -> str:
    """Decode by the declared encoding if that works, and else as any other text file."""
    declared = _ENCODING_OTHER_THAN_UTF.match(raw)
    if declared:
        with contextlib.suppress(LookupError, UnicodeDecodeError):
            return raw.decode(declared[1].decode())
    return decode(raw)


def _root_name(content: bytes, path: Path, key: str) -> str:
    """Return the root element's name, once the whole document has proved well-formed."""
    parser = expat.ParserCreate()
    roots = []

    def first_element(name: str, _: object) -> None:
        roots.append(name)
        parser.StartElementHandler = None

    def refuse_entities(*_: object) -> None:
        raise InputError(f"{key}: {path} declares XML entities, which SUMO's files never need. Remove them.")

    parser.StartElementHandler = first_element
    parser.EntityDeclHandler = refuse_entities
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise InputError(
            f"{key}: {path} is not whole, well-formed XML ({error}). Save or export it again."
        ) from None
    return roots[0]
