"""Adds keywords to the XML of an XMP packet, and keeps all else that it holds."""

from collections.abc import Iterable, Sequence

from lxml import etree

RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
DC = "http://purl.org/dc/elements/1.1/"
SUBJECT = f"{{{DC}}}subject"
TREES = {  # lists that Lightroom and digiKam read in place of dc:subject, each with what parts its levels
    "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject": "|",
    "{http://www.digikam.org/ns/1.0/}TagsList": "/",
}
EMPTY = b"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>
"""


class Packet:
    """Raises `ValueError`, with the reason, for content that cannot be changed safely."""

    def __init__(self, content: bytes = EMPTY) -> None:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
        try:
            self._tree = etree.fromstring(content, parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise ValueError("it is damaged") from error
        if self._tree.docinfo.doctype:
            raise ValueError("it declares a document type, which XMP never does")
        if (rdf := next(self._tree.iter(f"{RDF}RDF"), None)) is None:
            raise ValueError("it is not XMP")
        self._rdf = rdf

    def keywords(self) -> list[str]:
        return [keyword for each in self._lists(SUBJECT) for keyword in _items(each)]

    def add(self, keywords: Sequence[str]) -> bool:
        """False if it has them all already."""
        if not (new := [keyword for keyword in keywords if keyword not in self.keywords()]):
            return False
        _extend((self._lists(SUBJECT) or [self._new_subject()])[0], new)
        for name, separator in TREES.items():
            for each in self._lists(name)[:1]:
                _extend(each, (keyword.replace(separator, " ") for keyword in new))
        return True

    def content(self) -> bytes:
        is_declared = self._tree.docinfo.standalone is not None
        return etree.tostring(self._tree, encoding="UTF-8", xml_declaration=is_declared) + b"\n"

    def _lists(self, name: str) -> list[etree._Element]:
        lists = [each.find(f"{RDF}*") for each in self._rdf.iterfind(f"*/{name}")]
        is_attribute = any(name in each.attrib for each in self._rdf.iterfind("*"))
        if is_attribute or any(each is None or each.tag not in (f"{RDF}Bag", f"{RDF}Seq") for each in lists):
            raise ValueError("its keywords are not a list")
        return lists

    def _new_subject(self) -> etree._Element:
        if (description := self._rdf.find(f"{RDF}Description")) is None:
            description = etree.SubElement(self._rdf, f"{RDF}Description", {f"{RDF}about": ""})
        return etree.SubElement(etree.SubElement(description, SUBJECT, nsmap={"dc": DC}), f"{RDF}Bag")


def _items(bag: etree._Element) -> list[str]:
    return [item.text for item in bag.iterfind(f"{RDF}li") if item.text]


def _extend(bag: etree._Element, texts: Iterable[str]) -> None:
    for text in texts:
        if text not in _items(bag):
            etree.SubElement(bag, f"{RDF}li").text = text
