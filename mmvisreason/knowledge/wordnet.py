"""Is-kind-of and is-part-of edges from the nouns of a WordNet 3 database."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mmvisreason.errors import InputError
from mmvisreason.knowledge.facts import KIND_OF, PART_OF, Meaning
from mmvisreason.knowledge.graph import Links
from mmvisreason.knowledge.names import SYNSET, singulars, words_of

# A car has the parts of a wheeled vehicle, three steps up. Higher wholes are too general.
_INHERITING_STEPS = 3


class _Synset(NamedTuple):
    lemmas: set[str]
    parents: list[str]
    wholes: list[str]


def _lemma(name: str) -> str:
    return "_".join(name.lower().split())


def _entries(path: Path) -> dict[str, str]:
    """Return the lines of a database file by their first field. The licence is indented."""
    try:
        lines = path.read_text(encoding="latin-1").splitlines()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Name WordNet's `dict` folder, which holds "
            "index.noun and data.noun."
        ) from error
    return {line.partition(" ")[0]: line for line in lines if line[:1].strip()}


class _Nouns:
    """The noun database. A synset is known by its offset, and parsed when it is asked for."""

    def __init__(self, folder: Path) -> None:
        self.index, self.data = _entries(folder / "index.noun"), _entries(folder / "data.noun")

    def senses(self, lemma: str) -> list[str]:
        """Return a word's synsets, the commonest first."""
        if lemma not in self.index:
            return []
        fields = self.index[lemma].split()
        return fields[-int(fields[2]) :]

    def synset(self, offset: str) -> _Synset:
        fields = self.data[offset].partition("|")[0].split()
        end = 4 + 2 * int(fields[3], 16)
        pointers = list(zip(fields[end + 1 :: 4], fields[end + 2 :: 4], strict=True))
        return _Synset(
            lemmas={word.lower() for word in fields[4:end:2]},
            parents=[target for symbol, target in pointers if symbol in ("@", "@i")],
            wholes=[target for symbol, target in pointers if symbol == "#p"],
        )

    def generations(self, offset: str) -> Iterator[set[str]]:
        """Yield a synset, then its parents, then theirs."""
        generation, seen = {offset}, {offset}
        while generation:
            yield generation
            generation = {up for own in generation for up in self.synset(own).parents} - seen
            seen |= generation

    def sense_of(self, meaning: Meaning) -> str | None:
        """Choose a class's synset: by its synonyms, its supercategory, and being visible."""
        name = str(meaning.name)
        if stated := SYNSET.fullmatch(name):
            senses, rank = self.senses(stated[1]) if stated[2] == "n" else [], int(stated[3])
            return senses[rank - 1] if 0 < rank <= len(senses) else None
        synonyms = [_lemma(word) for word in meaning.wordnet_name.split(",") if word.strip()]
        forms = [*synonyms, *map(_lemma, [name, *singulars(name)])]
        group = set(words_of(str(meaning.supercategory or "").lower()))

        def fit(offset: str) -> tuple[int, bool, bool, bool]:
            above = set().union(*self.generations(offset))
            lemmas = {lemma for ancestor in above for lemma in self.synset(ancestor).lemmas}
            return (
                -len(self.synset(offset).lemmas ^ set(synonyms)) if synonyms else 0,
                any(group.intersection(words_of(lemma)) for lemma in lemmas),
                "physical_entity" in lemmas,
                # In a picture, a monitor or a speaker is seldom a person.
                name.endswith(("er", "or", "ers", "ors")) and "person" not in lemmas,
            )

        return max(next(filter(None, map(self.senses, forms)), []), key=fit, default=None)


def _links(nouns: _Nouns, meanings: Sequence[Meaning]) -> dict[str, Links]:
    senses = {
        label: sense for label, meaning in enumerate(meanings) if (sense := nouns.sense_of(meaning))
    }
    labels, heirs = defaultdict(list), defaultdict(list)
    for label, sense in senses.items():
        labels[sense].append(label)
        for whole in set().union(*islice(nouns.generations(sense), _INHERITING_STEPS + 1)):
            heirs[whole].append(label)
    kinds: Links = {}
    parts: Links = {}
    for label, sense in senses.items():
        for generation in islice(nouns.generations(sense), 1, None):
            if found := [other for offset in generation for other in labels[offset]]:
                kinds |= {(label, other): 1.0 for other in found}
                break
        for whole in nouns.synset(sense).wholes:
            parts |= {(label, other): 1.0 for other in heirs[whole] if senses[other] != sense}
    return {KIND_OF: kinds, PART_OF: parts}


def wordnet_links(folder: Path, meanings: Sequence[Meaning]) -> dict[str, Links]:
    """Link each class to its nearest ancestors among the classes, and to its wholes."""
    try:
        return _links(_Nouns(folder), meanings)
    except (KeyError, IndexError, ValueError) as error:
        raise InputError(
            f"index.noun or data.noun in {folder} is damaged ({error!r}). Unpack WordNet again."
        ) from error
