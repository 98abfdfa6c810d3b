"""Class vectors from a fastText or GloVe text file, and the similarity edges that they give."""

import codecs
import logging
import zlib
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from mmengine.logging import print_log

from mmvisreason.errors import InputError
from mmvisreason.knowledge.graph import Links
from mmvisreason.knowledge.names import plural_pairs, words_of
from mmvisreason.text import some

_NEIGHBOURS = 5


def _scan(path: Path, words: set[str]) -> dict[str, np.ndarray]:
    """Pick ``words`` out of a file of gigabytes, parsing only their lines."""
    wanted, found, width = {word.encode() for word in words}, {}, 0
    with path.open("rb", buffering=1 << 20) as file:
        first = file.readline().removeprefix(codecs.BOM_UTF8)
        for number, line in enumerate(chain([first], file), 1):
            if (word := line[: line.find(b" ")]) not in wanted:
                continue
            fields = line.split()[1:]
            if number == 1 and len(fields) == 1:  # fastText's header: words and width.
                continue
            try:
                vector = np.array(fields, np.float64)
            except ValueError:  # GloVe has a few entries of several words.
                continue
            width = width or len(vector)
            if len(vector) != width or not np.isfinite(vector).all():
                raise InputError(
                    f"{path}, line {number}: {word.decode()!r} is not followed by {width} finite "
                    "numbers. Download the file again."
                )
            found[word.decode()] = vector
            wanted.remove(word)
            if not wanted:
                break
    return found


def class_vectors(path: Path, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return (C, V) unit vectors, the means over each name's words, and which are known, (C,).

    A name with no known word gets a random direction that depends on that name alone.
    """
    names = [words_of(name) for name in classes]
    try:
        found = _scan(path, {form for name in names for w in name for form in (w, w.lower())})
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    sums = [sum(found.get(word.lower(), found.get(word, 0.0)) for word in name) for name in names]
    known = np.array([np.any(vector) for vector in sums])
    unknown = [classes[label] for label in np.flatnonzero(~known).tolist()]
    remark = f"{path} has no word of {len(unknown)} of the {len(classes)} classes: {some(unknown)}."
    if known.mean() < 0.5:
        raise InputError(
            f"{remark} Name an unpacked text file (.vec or .txt) in the classes' language."
        )
    if unknown:
        print_log(f"{remark} They get random vectors.", "current", logging.WARNING)
    width = len(next(iter(found.values())))
    for label in np.flatnonzero(~known).tolist():
        sums[label] = np.random.default_rng(zlib.crc32(classes[label].encode())).normal(size=width)
    vectors = np.array(sums)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), known


def similarity(vectors: np.ndarray, known: np.ndarray, classes: Sequence[str]) -> Links:
    """Link each ``known`` class and its nearest names both ways, by cosine, but for its plural."""
    vectors = vectors * known[:, None]
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, 0)
    for plural, singular in plural_pairs(classes):
        cosines[plural, singular] = cosines[singular, plural] = 0
    links: Links = {}
    for label, row in enumerate(cosines):
        for other in np.argsort(-row, kind="stable")[:_NEIGHBOURS].tolist():
            if row[other] > 0:
                links[label, other] = links[other, label] = float(row[other])
    return links
