"""What the converters add to a COCO file, for the graph. Other readers pass over it."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from mmvisreason.coco.annotations import clean_name
from mmvisreason.coco.records import read_records
from mmvisreason.errors import InputError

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


class Facts(Struct):
    categories: list[Meaning]
    class_relations: list[Relation] = []
    mmvisreason_format: int = FORMAT


def read_facts(path: Path) -> Facts:
    """Read the additions, of which a plain COCO file has none."""
    facts = read_records(path, Facts, "a COCO annotation file")
    if facts.mmvisreason_format != FORMAT:
        raise InputError(
            f"{path} has format {facts.mmvisreason_format}, and this version reads {FORMAT}. "
            "Upgrade mmvisreason, or convert the data again."
        )
    for meaning in facts.categories:
        meaning.name = clean_name(meaning.name)
    return facts
