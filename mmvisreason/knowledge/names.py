"""What English class names say by themselves: their words, their number and their side."""

import re
from collections.abc import Sequence

SYNSET = re.compile(r"(.+)\.([nvars])\.(\d+)")
"""A WordNet sense as Visual Genome names it: lemma, part of speech and rank, ``tree.n.01``."""

# A whole word, also in snake_case and camelCase.
_SIDE = re.compile(r"((?<![A-Za-z])(left|right|LEFT|RIGHT)|Left|Right)(?![a-z])")
_OTHER_SIDE = {
    case(side): case(other)
    for side, other in (("left", "right"), ("right", "left"))
    for case in (str.lower, str.title, str.upper)
}
_PLURAL_ENDINGS = (
    *(("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("men", "man")),
    *(("people", "person"), ("children", "child"), ("feet", "foot"), ("teeth", "tooth")),
    *(("mice", "mouse"), ("geese", "goose"), ("oxen", "ox"), ("cacti", "cactus")),
)
# These name something else than several of what is left without the ending.
_NO_PLURALS = {"glasses", "shorts", "goods", "spectacles", "news", "woods", "blinds", "trunks"}


def words_of(name: str) -> list[str]:
    """Split a class name or a synset into words."""
    sense = SYNSET.fullmatch(name)
    return re.findall(r"[^\W_]+", sense[1] if sense else name)


def singulars(name: str) -> list[str]:
    """Return what ``name`` may be the plural of, in lower case, the likeliest first."""
    name = name.lower()
    if name in _NO_PLURALS or name.endswith("ss"):
        return []
    return [
        name.removesuffix(plural) + singular
        for plural, singular in _PLURAL_ENDINGS
        if name.endswith(plural) and (plural != "es" or re.search("([sxzo]|[cs]h)es$", name))
    ]


def plural_pairs(classes: Sequence[str]) -> list[tuple[int, int]]:
    """Return the labels of each plural class and of its singular."""
    label = {name.lower(): index for index, name in enumerate(classes)}
    found = ([label[form] for form in singulars(name) if form in label] for name in classes)
    return [(plural, labels[0]) for plural, labels in enumerate(found) if labels]


def mirrored_labels(classes: Sequence[str]) -> list[int]:
    """Return each class's label in a mirror: ``right arm`` for ``left arm``, else its own."""
    label = {name: index for index, name in enumerate(classes)}
    return [
        label.get(_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name), index)
        for index, name in enumerate(classes)
    ]
