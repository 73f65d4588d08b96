"""Labels that are spelt differently, and when they plainly mean the same."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_OTHER_WIDTH = re.compile("[\uff01-\uffee]+")
# Aa, AaBb, A/a or Adh/adh, as the whole label or as one of its words.
_GENOTYPE = re.compile(r"\b((([a-z])\3+)+|([a-z]\w*)[/|]\4)\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{4,}|yes|no", re.IGNORECASE)
_MANY_LABELS, _ODD_SHARE = 20, 0.2


def _typed_alike(label: str) -> str:
    """Without what the eye hardly sees. NFKC would go further, and make 10² into 102."""
    if not label.isascii():
        label = _OTHER_WIDTH.sub(lambda run: unicodedata.normalize("NFKC", run[0]), label)
        label = unicodedata.normalize("NFC", label).translate(_INVISIBLE).replace("’", "'")
    return " ".join((label.rstrip(".。") or label).split())


def look_alikes(labels: Iterable[str]) -> list[list[str]]:
    """Sets that differ only in case, spacing, a full stop or Unicode form. Genotypes do differ."""
    sets: dict[str, list[str]] = {}
    for label in labels:
        sets.setdefault(_typed_alike(label).casefold(), []).append(label)
    found: dict[tuple[object, ...], list[str]] = {}
    for key, label in ((key, own) for key, alike in sets.items() if alike[1:] for own in alike):
        found.setdefault((key, *_GENOTYPE.findall(_typed_alike(label))), []).append(label)
    return [alike for alike in found.values() if len(alike) > 1]


def _has_usual_case(label: str) -> bool:
    return label in (label.lower(), label.upper(), label.capitalize(), label.title())


def _case_is_data(labels: Collection[str]) -> bool:
    """As it is in identifiers such as aB3x."""
    odd = sum(not _has_usual_case(label) for label in labels if label.isalnum())
    return len(labels) > _MANY_LABELS and odd > _ODD_SHARE * len(labels)


def _is_slip(label: str, usual: str, is_rare: bool, case_is_data: bool) -> bool:
    """A word is the same in any usual case. A code, such as Co beside CO, only if it is rare."""
    label, usual = _typed_alike(label), _typed_alike(usual)
    if label == usual or case_is_data or not _has_usual_case(label):
        return label == usual
    pairs = zip(re.findall(r"\w+", label), re.findall(r"\w+", usual), strict=False)
    is_word = any(_WORD.fullmatch(own) for own, other in pairs if own != other)
    return (is_word or is_rare) if _has_usual_case(usual) else (is_word and is_rare)


def respellings(
    counts: Mapping[str, int], labels: Collection[str], named: Collection[str]
) -> dict[str, str]:
    """The usual spelling of each slip. `counts` has the rows of the look-alikes among `labels`.

    A spelling that is `named` stays, and is preferred to a commoner one.
    """
    found, case_is_data = {}, _case_is_data(labels)
    for alike in look_alikes(counts):
        kept: list[str] = []
        for label in sorted(alike, key=lambda own: (own not in named, -counts[own], own)):
            for usual in () if label in named else kept:
                fewer, more = sorted([counts[label], counts[usual]])
                if _is_slip(label, usual, more >= (3 if fewer == 1 else 10 * fewer), case_is_data):
                    found[label] = usual
                    break
            else:
                kept.append(label)
    return found


def known_spellings(labels: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For labels that a fit never saw, the one of its own that each plainly is."""
    if not (unseen := [label for label in labels if label not in known]):
        return {}
    found, case_is_data = {}, _case_is_data(known)
    for alike in look_alikes([*known, *unseen]):
        own = [label for label in alike if label in known]
        for label in alike[len(own) :]:
            same = [usual for usual in own if _typed_alike(usual) == _typed_alike(label)] or own
            if len(same) == 1 and _is_slip(label, same[0], True, case_is_data):
                found[label] = same[0]
    return found
