"""Knowing a PET tracer by the ways in which scanners and people spell it."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pydicom.sr.coding import Code


class Tracer(NamedTuple):
    spellings: str
    window: float = math.inf  # minutes after injection at which its standard 20 minutes begin
    earliest: float = 25  # a frame that begins sooner still shows blood flow


AMYLOID_TRACERS = {
    "florbetaben": Tracer(r"\w*betab[ei]n\w*|neur[ao] ?ce[qck]+|fbb|av ?1|bay ?94 ?9172|\w*베타벤|뉴라체크", 90, 40),
    "florbetapir": Tracer(r"\w*betap[iy]r\w*|am[iy]vid|fbp|av ?45|\w*ベタピル|アミヴィッド", 50, 25),
    "flutemetamol": Tracer(
        r"\w*flut[aei]?m[ae]t[aeo]m[ao]l\w*|vi[sz]am[iy]l|fmm|ftm|flute?|ge ?067|ah ?110690|3 ?f ?pib"
        r"|플루트?테?메타몰|비자밀|フルテメタモル|ビザミル",
        90,
        55,
    ),
    "pib": Tracer(r"pib|pittsburgh?\w*|6 ?oh ?bta ?1", 50, 35),
    "nav4694": Tracer(r"(?:nav|azd) ?4694|nav|flutafuranol", 50, 35),
    # Of these, the end of the scan is read.
    "florapronol": Tracer(r"florapronol|alzavue|fc ?119 ?s|fpn|알자뷰"),
    "florbetazine": Tracer(r"florbetazine?"),
    "azd2184": Tracer(r"azd ?2184"),
    "bf227": Tracer(r"bf ?227"),
    "fibt": Tracer(r"fibt"),
    "mk3328": Tracer(r"mk ?3328"),
    "sb13": Tracer(r"sb ?13"),
}
UNKNOWN_TRACER = Tracer("")

_AMYLOID = r"am[iy]lo[iï]de?|a ?beta|aβ|아밀로이드|アミロイド"
_OTHERS = {
    "FDG": r"fdg|flu(?:oro)? ?de[s]?oxy ?(?:d )?glucose",
    "tau": r"flortaucipir|tauvid|av ?1451|mk ?6240|pi ?2620|ro ?(?:6958)?948|gtp ?1|thk ?5\d\d\d?|(?:pm ?)?pbb ?3"
    r"|florzolotau|apn ?1607",
    "non-amyloid": r"psma|f ?dopa|fluorodopa|fp ?cit|fe ?pe2i|dota ?(?:tate|toc|noc)|ucb ?[jh]|synvest ?1|pbr ?28"
    r"|pk ?11195|dpa ?71[34]|dasb|dtbz|av ?133|fmiso|h2 ?15 ?o|(?:15 ?o|o ?15) ?(?:water|h2o)",
}
# These are also surnames, initials and study codes.
_SHORT_OTHERS = {"tau": r"tau|ftp|t ?807", "non-amyloid": r"dopa|fet|fmz|h2o|water"}
_AMYLOID_NUCLIDES = r"18 ?f(?:luor\w*)?|f(?:luor|luorine?)? ?18|11 ?c(?:arbon)?|c(?:arbon)? ?11|fluorine?|carbon|f"
_OTHER_NUCLIDES = r"15 ?o\w*|o ?15|13 ?n\w*|n ?13|68 ?ga\w*|ga ?68|82 ?r\w+|rb ?82|89 ?z\w+|zr ?89|64 ?c\w+|cu ?64"
_PLACEHOLDERS = (
    r"unknown|unk|others?|n ?a|nan|none|null|nil|no|not|un(?:specified|defined|named|listed)|specified|defined"
    r"|available|applicable|recorded|known|given|listed|set|missing|empty|blank|default|generic|custom|user|misc|tbd"
    r"|anon\w*|de ?identified|removed|redacted|dummy|x+|solution|injection|iv|(?:radio)?(?:tracer|pharmaceutical)"
    r"|(?:radio)?(?:nuclide|isotope)|compound|agent|labell?ed|research|investigational|pet|brain|\d+|\d* ?(?:mbq|mci)"
    r"|unbekannt|andere|sonstiges?|inconnu|autre|desconocido|otros?|기타|미상|その他|不明"
)


class Named(NamedTuple):
    """What a scan's headers and name say of its tracer."""

    amyloid: str | None = None  # a key of AMYLOID_TRACERS
    other: str | None = None  # for a message: "FDG", "tau", or the text in quotes


def in_fields(fields: Iterable[str]) -> Named:
    """Read fields that exist to name the tracer. Whatever is neither amyloid nor a placeholder is another tracer."""
    fields = list(fields)
    amyloid = next(filter(None, map(_amyloid_tracer, fields)), None)
    others = [text for text in fields if not _is_amyloid(text) and not _is_placeholder(text)]
    known = next(filter(None, map(_other_tracer, others)), None)
    if known or amyloid or not others:
        return Named(amyloid, known)
    return Named(other=f'"{others[0]}"')


def in_description(text: str) -> Named:
    """Read free text, in which only the names that we know can count."""
    text = re.sub("(?i)fbp|nav(?![ _-]?4)", "", text)  # filtered back-projection, and navigation
    if _is_amyloid(text):
        return Named(_amyloid_tracer(text))
    return Named(other=_other_tracer(text))


def other_in_name(name: str, folder: str) -> str | None:
    """The non-amyloid tracer that a file's name, or its folder's, spells out beyond being taken for a patient's."""
    name = re.sub(r"^sub-[^_]+", "sub-0", name)
    if _is_amyloid(name):
        return None
    for kind, spellings in _other_spellings().items():
        if says(spellings, name) or re.fullmatch(rf"(?:pet )?(?:{spellings})(?: ?pet)?", _words(folder)):
            return kind
    for kind, spellings in _SHORT_OTHERS.items():
        beside_pet = rf"(?:{spellings}) ?(?:pet|suvr)|(?:pet|18f|f18) ?(?:{spellings})"
        after_identifier = rf"\w*\d (?:{spellings})(?: \d+)*$"
        if says(f"{beside_pet}|{after_identifier}", name):
            return kind
    return None


def other_by_nuclide(nuclide: str) -> str | None:
    """Every amyloid tracer carries fluorine-18 or carbon-11."""
    return f'"{nuclide}"' if says(_OTHER_NUCLIDES, nuclide) else None


def meaning_of(value: str, scheme: str) -> str:
    """The name of a code in DICOM's list of PET radiopharmaceuticals, or "" for any other code."""
    code = Code(value, "SRT" if scheme in ("SNM3", "99SDM") else scheme, "")  # SNOMED's older designators
    return next((known.meaning for known in _dicom_tracers() if known == code), "")


def says(spellings: str, text: str) -> bool:
    """Whether the text holds one of the spellings as whole words, which a radionuclide may adjoin."""
    nuclide = r"(?:18f?|f18|11c|c11)?"
    return bool(re.search(rf"\b{nuclide}(?:{spellings}){nuclide}\b", _words(text)))


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", text.replace("™", " ")).casefold()).strip()


def _amyloid_tracer(text: str) -> str | None:
    return next((name for name, tracer in AMYLOID_TRACERS.items() if says(tracer.spellings, text)), None)


def _is_amyloid(text: str) -> bool:
    return bool(_amyloid_tracer(text)) or (says(_AMYLOID, text) and not says(f"non ?(?:{_AMYLOID})", text))


def _other_tracer(text: str) -> str | None:
    tables = (_other_spellings(), _SHORT_OTHERS)
    return next((kind for table in tables for kind, spellings in table.items() if says(spellings, text)), None)


def _is_placeholder(text: str) -> bool:
    return not re.sub(rf"\b(?:{_AMYLOID_NUCLIDES}|{_PLACEHOLDERS})\b", "", _words(text)).strip()


@cache
def _dicom_tracers() -> tuple[Code, ...]:
    from pydicom.sr import codes

    return tuple(codes.cid4021.concepts.values())


@cache
def _other_spellings() -> dict[str, str]:
    """Our own, and the long words of DICOM's list. Its short names, such as J591, could be anyone's identifier."""
    names = [code.meaning for code in _dicom_tracers() if not _is_amyloid(code.meaning)]
    words = sorted({word for name in names for word in re.findall(r"[a-z]{9,}", name.lower())})
    return _OTHERS | {"non-amyloid": "|".join([_OTHERS["non-amyloid"], *words])}
