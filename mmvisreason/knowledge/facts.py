"""What the converters add to a COCO file, for the graph. Other readers pass over it."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from mmvisreason.coco.annotations import CocoFile
from mmvisreason.coco.records import Category, read_records
from mmvisreason.errors import InputError
from mmvisreason.text import clean_name

FORMAT = 1
PART_OF = "is-part-of"
KIND_OF = "is-kind-of"


class Meaning(Struct, omit_defaults=True):
    """A category's sense.

    Attributes:
        wordnet_name: Its synonyms as ADE20K joins them: ``"car, auto, automobile"``.
        hypernyms: The WordNet names of its ancestors, the nearest first.
    """

    name: str | int
    supercategory: Any = None
    wordnet_name: str = ""
    hypernyms: list[str] = []


class Relation(Struct, gc=False):
    """How often the file's images show "subject, predicate, object", by class name."""

    subject: str
    predicate: str
    object: str
    count: Annotated[int, Meta(gt=0)]


class _Plain(Struct):
    categories: list[Category]
    mmvisreason_format: int | None = None


class Facts(Struct):
    categories: list[Meaning]
    class_relations: list[Relation] = []


def read_facts(file: CocoFile) -> Facts:
    """Read the additions. In a file from elsewhere, keys of these names may mean anything."""
    path = file.path
    plain = read_records(path, _Plain, "a COCO annotation file", file.text)
    if (version := plain.mmvisreason_format) not in (None, FORMAT):
        raise InputError(
            f"{path} has format {version}, and this version reads {FORMAT}. "
            "Upgrade mmvisreason, or convert the data again."
        )
    facts = Facts([Meaning(own.name, own.supercategory) for own in plain.categories])
    if version:
        facts = read_records(path, Facts, "a file from `mmvisreason prepare`", file.text)
    for meaning in facts.categories:
        meaning.name = clean_name(meaning.name)
    return facts
