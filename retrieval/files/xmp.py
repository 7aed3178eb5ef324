"""XMP packets, in pictures and in sidecar files: reading their properties, and adding keywords."""

from collections.abc import Iterable
from pathlib import Path
from xml.dom.minidom import Document, Element
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

from defusedxml import ElementTree, minidom

from retrieval.errors import InputError
from retrieval.files.durable import staged

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
DC = "http://purl.org/dc/elements/1.1/"
LARGEST = 4 << 20  # bytes of a packet

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta>'.encode()


def read_properties(packet: bytes, wanted: dict[str, str]) -> dict[str, list[str]]:
    """The values of each wanted `{namespace}name`, under the name given for it; the default language comes first.

    A damaged packet has none.
    """
    try:
        root = ElementTree.fromstring(packet[:LARGEST].strip().rstrip(b"\0"))
    except (ParseError, ValueError, LookupError):
        return {}
    found: dict[str, list[str]] = {}
    for description in (child for rdf in root.iter(f"{{{RDF}}}RDF") for child in rdf):
        for tag, name in wanted.items():
            values = [description.get(tag)]
            for element in description.iterfind(tag):
                listed = sorted(element.iter(f"{{{RDF}}}li"), key=lambda entry: entry.get(_LANGUAGE) != "x-default")
                values += [entry.text for entry in listed or [element]]
            found.setdefault(name, []).extend(filter(None, values))
    return found


def add_keywords(sidecar: Path, keywords: Iterable[str]) -> bool:
    """Make the sidecar, or add to it and keep all that it holds. Return whether any keyword was new."""
    if sidecar.is_symlink():
        raise InputError(f"{sidecar} is a link, so it is left alone; replace it with a file.")
    exists = sidecar.exists()
    try:
        document = minidom.parseString(sidecar.read_bytes() if exists else _EMPTY)
        bag = _keyword_bag(document)
    except (ExpatError, ValueError, LookupError):
        raise InputError(f"{sidecar} is not XMP that can be read, so it is left alone; mend or remove it.") from None
    present = {_text(entry).casefold() for entry in bag.getElementsByTagNameNS(RDF, "li")}
    before = len(present)
    for keyword in keywords:
        if (
            keyword := "".join(filter(str.isprintable, " ".join(keyword.split())))
        ) and keyword.casefold() not in present:
            present.add(keyword.casefold())
            _append(document, bag, RDF, "rdf", "li").appendChild(document.createTextNode(keyword))
    if len(present) > before:
        with staged(sidecar) as draft:
            draft.write_bytes(document.toxml("utf-8"))
            if exists:
                draft.chmod(sidecar.stat().st_mode)
    return len(present) > before


def _keyword_bag(document: Document) -> Element:
    rdf = document.getElementsByTagNameNS(RDF, "RDF")[0]
    descriptions = _children(rdf)
    subject = next(
        (
            own
            for node in descriptions
            for own in _children(node)
            if (own.namespaceURI, own.localName) == (DC, "subject")
        ),
        None,
    )
    if subject is None:
        if not descriptions:
            descriptions = [_append(document, rdf, RDF, "rdf", "Description")]
            descriptions[0].setAttributeNS(RDF, f"{rdf.prefix or 'rdf'}:about", "")
        subject = _append(document, descriptions[0], DC, "dc", "subject")
    if not _children(subject):
        only = _text(subject)  # some programs write a single keyword without a list around it
        del subject.childNodes[:]
        bag = _append(document, subject, RDF, "rdf", "Bag")
        if only:
            _append(document, bag, RDF, "rdf", "li").appendChild(document.createTextNode(only))
    return _children(subject)[0]


def _append(document: Document, parent: Element, namespace: str, prefix: str, name: str) -> Element:
    """With the prefix that the document already uses for this namespace, if any."""
    above: object = parent
    while isinstance(above, Element) and above.namespaceURI != namespace:
        above = above.parentNode
    known = above.prefix if isinstance(above, Element) else None
    element = document.createElementNS(namespace, f"{known or prefix}:{name}")
    if not known:
        element.setAttribute(f"xmlns:{prefix}", namespace)
    return parent.appendChild(element)


def _children(node: Element) -> list[Element]:
    return [child for child in node.childNodes if isinstance(child, Element)]


def _text(element: Element) -> str:
    return "".join(child.nodeValue or "" for child in element.childNodes).strip()
