"""Telling from their paths alone which images are of one person.

Joining two people by mistake only makes a split coarser, but parting one person's images leaks. So what is likely one
person is joined, and what could be read either way is returned as a doubt.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")


_GAP = r"[_\-. ]?"
_PARTS_OF_A_SCAN = r"slices?|slc|sl|z|frames?|tile|patch|crop"
_OCCASIONS = r"visit|ses|session|time[_\- ]?point|tp|follow[_\- ]?up|fu|day|week|month"
_NUMBER = rf"(?:{_GAP}(?:id|no))?(?:[_\-. ](?!t[12](?!\d))[a-z]{{1,3}}|{_GAP})\d+"
_PERSON = re.compile(
    rf"(?<![a-z])(?:sub-[^_/]+|(?:patient|subject|subj|participant|환자){_NUMBER}"
    r"|(?:patient|subject)[_\- ][a-z](?![a-z\d])"
    r"|(?<!\d)\d{3}_s_\d{4,5}|tcga[_\-][a-z\d]{2}[_\-][a-z\d]{4})"  # as ADNI and TCGA name people
)
_CASE = re.compile(rf"(?<![a-z])(?:case|person|pat|pt|pid|sub){_GAP}\d+")
_PART = re.compile(rf"(?<![a-z])(?:{_PARTS_OF_A_SCAN}){_GAP}\d+")
_OCCASION = re.compile(rf"ses-[^_/]+|(?<![a-z])(?:(?:{_OCCASIONS}){_GAP}\d+|(?:baseline|follow[_\- ]?up)(?![a-z]))")
_REPEAT = re.compile(rf"(?<![a-z])(?:run|echo|phase|series|view|rep|repeat|aug|rot){_GAP}\d+")
_VERSION = _words(
    r"bl|screening|pre|post|preop|postop|retest|rescan|ed|es|left|right|od|os|axial|coronal|sagittal|copy|aug"
    r"|flip(?:ped)?|t[12](?:w|ce?)?(?!\d)|flair|adc|dwi"
)
_DATE = re.compile(r"(?<![\d.])(?:19|20)\d\d([_\-.]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])(?!\d)")
_DIAGNOSES = r"hc|cn|nc|ad|mci|ms|lgg|hgg|controls?"
# Each site numbers its own people, and so does each arm of a study, as in HC01 and AD01.
_SITE = re.compile(
    rf"(?<![a-z])(?:(?:site|cent(?:er|re)|hospital|institution){_GAP}(?:\d+|[a-z](?![a-z]))|(?:{_DIAGNOSES})(?={_GAP}\d))"
)
# People sort images by these, whoever they are of.
_SORTING = _words(
    r"train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|dev|images(?:tr|ts)?|imgs|scans|masks|labels(?:tr)?|data|raw"
    r"|benign|malignant|normal|abnormal|healthy|patients|cases|positive|negative|pos|neg|yes|tumou?r"
    rf"|cancer|lesion|covid|{_DIAGNOSES}"
    rf"|(?:fold|batch|part|set|split|class|grade|group|cohort|dataset){_GAP}\d+"
)
_GENERIC = {"/", "img", "image", "im", "scan", "photo", "pic", "picture", "dsc", "file", "volume", "vol"}
_IDENTIFIERS = {"p", "id"}
_FEWEST_GROUPS = 3
_FEW = 9  # a person has no more visits or views


class Grouping(NamedTuple):
    people: list[str]  # for each path; "" where it alone is of its person, and no word such as "patient" names them
    doubt: tuple[int, int] | None = None  # two paths that may or may not be of one person


class _Name(NamedTuple):
    """A name, cut round the first number that tells it from others."""

    head: tuple[str, ...]
    number: str
    rest: tuple[str, ...]


def group_paths(paths: Sequence[Sequence[str]], *, are_pictures: bool, guess: bool = True) -> Grouping:
    """Group paths, given as their lower-case parts. Without `guess`, only words such as "slice" or "visit" count."""
    texts = [_without_hashes("/".join(parts)) for parts in paths]
    stated = [_stated_person(text) for text in texts]
    spelling = {_unpadded(person): person for person in reversed(stated)}
    people = [spelling[_unpadded(person)] for person in stated]
    others = [index for index, person in enumerate(stated) if not person]
    if not others:
        return Grouping(people)

    stems = _stems([texts[index] for index in others])
    sliced = [index for index, stem in zip(others, stems, strict=True) if not stem and _PART.search(texts[index])]
    if len(sliced) > 1:  # slices, but nothing says whose
        return Grouping(people, (sliced[0], sliced[1]) if guess else None)
    if guess:
        stems, doubt = _by_structure(stems, are_pictures)
        if doubt:
            return Grouping(people, (others[doubt[0]], others[doubt[1]]))
    counts = Counter(stems)
    for index, stem in zip(others, stems, strict=True):
        people[index] = _spelt(stem) if counts[stem] > 1 else ""
    return Grouping(people)


def without_occasion(identifier: str) -> str:
    """A lower-case identifier such as p01_visit2 or p01_slice7, less its visit or slice."""
    stem = re.sub(r"^[\W_]+|[\W_]+$", "", _PART.sub("", _OCCASION.sub("", identifier)))
    return stem if _OCCASION.search(identifier) or _PART.search(identifier) else identifier


def _without_hashes(text: str) -> str:
    """Make each hash or dotted UID one number, since its parts mean nothing."""

    def as_number(found: re.Match[str]) -> str:
        word = found[0]
        is_hash = re.fullmatch(r"[\da-f]{8,}", word) or (len(word) >= 20 and len(re.findall(r"\d+", word)) > 2)
        return str(int(word, 36)) if is_hash and not word.isdigit() and not _PART.search(word) else word

    text = re.sub(
        r"\d+(?:\.\d+){2,}", lambda uid: uid[0] if _DATE.fullmatch(uid[0]) else uid[0].replace(".", "0"), text
    )
    return re.sub(r"[a-z0-9]+", as_number, text)


def _stated_person(text: str) -> str:
    found = _PERSON.search(text)
    if not found and (found := _CASE.search(text)) and re.search(r"\d", _less_markers(text[: found.start()])):
        return ""  # in p01_case2, the case is one of a patient's several
    if not found:
        return ""
    return "_".join([*_SITE.findall(text[: found.start()]), found[0]])


def _unpadded(person: str) -> str:
    return re.sub(r"[\W_]+|(?<!\d)0+(?=\d)", "", person)


def _spelt(stem: Sequence[str]) -> str:
    joined = "_".join(token.rstrip(":") for token in stem if token != "/")
    return re.sub(r"(?<![^\W_])([a-z])_(?=\d)", r"\1", joined)


def _less_markers(text: str) -> str:
    for marker in (_SITE, _SORTING, _PART, _OCCASION, _REPEAT, _VERSION):
        text = marker.sub(" ", text)
    return text


def _tokens(text: str) -> tuple[str, ...]:
    """Words, numbers, and a "/" between the folders that still hold any."""
    parts = filter(None, (re.findall(r"\d+|[^\W\d_]+", part) for part in text.split("/")))
    return tuple(token for part in parts for token in ("/", *part))[1:]


def _stems(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """Each name less its slice, frame, visit, side and date. It is empty where no more than a slice is named."""
    undated = [_DATE.sub(" ", text) for text in texts]
    are_dates = not any(re.search(r"(?<!\d)\d{8}(?!\d)", text) for text in undated)
    if are_dates and len({_tokens(_less_markers(text)) for text in undated}) > 1:  # else they are identifiers
        texts = undated
    stems = [_tokens(_less_markers(text)) for text in texts]
    is_one = len(set(stems)) == 1

    def whole(text: str, stem: tuple[str, ...]) -> tuple[str, ...]:
        if is_one or _GENERIC.issuperset(stem):
            return () if _PART.search(text) else _tokens(text)  # in series_001, the marker is the identifier
        unsorted = _tokens(_SORTING.sub(" ", _SITE.sub(" ", text)))
        is_counted = stem == unsorted and sum(token not in _GENERIC for token in stem) == 1 and stem[-1].isdigit()
        # train/1.png and test/1.png are two people, and so are P01 of two sites.
        places = [*_SITE.findall(text), *(_SORTING.findall(text) if is_counted else [])]
        return (*(f"{place}:" for place in places), *stem)

    return [whole(text, stem) for text, stem in zip(texts, stems, strict=True)]


def _by_structure(
    stems: Sequence[tuple[str, ...]], are_pictures: bool
) -> tuple[list[tuple[str, ...]], tuple[int, int] | None]:
    """Cut each stem after the number that names its person, or find two stems that leave this open."""
    names = _cut(list(dict.fromkeys(stems)))
    by_person: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
    for stem, name in names.items():
        by_person[*name.head, name.number].append(stem)
    groups = [[names[stem] for stem in group] for group in by_person.values()]

    shared = next((group for group in by_person.values() if len(group) > 1), None)
    doubt = _same_later_identifier(names) or _same_head(names, are_pictures)
    if shared and not _are_people(groups, are_pictures):
        doubt = shared
    if doubt:
        return list(stems), (stems.index(doubt[0]), stems.index(doubt[1]))
    return [(*names[stem].head, names[stem].number) for stem in stems], None


def _cut(stems: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], _Name]:
    places = [[at for at, token in enumerate(stem) if token.isdigit()] for stem in stems]

    def varies(level: int) -> bool:
        return len({stem[own[level]] for stem, own in zip(stems, places, strict=True) if len(own) > level}) > 1

    deepest = max(map(len, places))
    level = next(filter(varies, range(deepest)), deepest)
    names = {}
    for stem, own in zip(stems, places, strict=True):
        at = own[level] if len(own) > level else len(stem) - 1
        names[stem] = _Name(stem[:at], stem[at] if stem else "", stem[at + 1 :])
    return names


def _are_people(groups: Sequence[Sequence[_Name]], are_pictures: bool) -> bool:
    """Whether names that share their first number look like people's images, and not like sites' or years' people."""
    names = [name for group in groups if len(group) > 1 for name in group]
    if not any(_IDENTIFIERS.isdisjoint(name.head[-1:]) for name in names):
        return True
    largest = max(map(len, groups))
    if len(groups) < _FEWEST_GROUPS or (not are_pictures and largest > max(len(groups), 4)):
        return False
    if all(not name.head and re.fullmatch(r"(19|20)\d\d", name.number) for name in names):
        return False
    endings = [name.rest[-1:] for name in names]
    count_anew = len(set(endings)) < len(endings)
    are_few = all(int(token) <= _FEW for name in names for token in name.rest if token.isdecimal())
    are_folders = all("/" in name.rest and (name.head or len(name.number) > 1) for name in names)
    return count_anew or are_few or are_folders


def _same_later_identifier(names: dict[tuple[str, ...], _Name]) -> list[tuple[str, ...]] | None:
    """As in 12_p03 and 13_p03, where the first number may count slices."""
    sharing: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for stem, name in names.items():
        for word, number in pairwise(name.rest):
            if word in _IDENTIFIERS and number.isdigit() and _IDENTIFIERS.isdisjoint(name.head[-1:]):
                sharing[number].setdefault(name.number, stem)
    repeated = [list(stems.values()) for stems in sharing.values() if len(stems) > 1]
    return repeated[0] if repeated and len(sharing) > 1 else None


def _same_head(names: dict[tuple[str, ...], _Name], are_pictures: bool) -> list[tuple[str, ...]] | None:
    """As in kim_1, kim_2 and lee_1, where the word may name a person, or else a site or a class."""
    by_head: dict[tuple[str, ...], dict[str, tuple[str, ...]]] = defaultdict(dict)
    for stem, name in names.items():
        head = tuple(token for token in name.head if not token.endswith(":"))
        by_head[head].setdefault(name.number, stem)
    several = {head: stems for head, stems in by_head.items() if len(stems) > 1 and not _GENERIC.issuperset(head)}
    if len(by_head) < 2 or not several:
        return None
    numbers = Counter(number for stems in by_head.values() for number in stems)
    for head, stems in several.items():
        count_anew = sum(numbers[number] > 1 for number in stems) > len(stems) / 2
        is_folder = "/" in head and (head[-1] in _GENERIC or head.count(head[-1]) > 1)
        are_slices = are_pictures and len(several) >= _FEWEST_GROUPS and all(len(number) < 4 for number in stems)
        if count_anew or is_folder or are_slices:
            return list(stems.values())
    return None
