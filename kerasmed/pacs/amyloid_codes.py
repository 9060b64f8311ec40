"""The coded terms of an amyloid report. Those that DICOM's dictionaries lack are in a private scheme."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

SCHEME = "99KERASMED"

SUVR = Code("SUVR", SCHEME, "Standardized uptake value ratio")
CENTILOIDS = Code("CL", SCHEME, "Amyloid burden on the Centiloid scale")
CENTILOIDS_A_YEAR = Code("CL_RATE", SCHEME, "Change in amyloid burden")
CENTILOID_RANGE = Code("CL_RANGE", SCHEME, "Centiloid range")
REVIEW_REASON = Code("REVIEW", SCHEME, "Reason for review")
FRAMES = Code("FRAMES", SCHEME, "Frames used")
GRADE = Code("GRADE", SCHEME, "Grade given by a model")
STANDARD_MASKS = Code("STANDARD_MASKS", SCHEME, "Standard Centiloid masks, placed by the PET alone")
CALIBRATED_REGIONS = Code("CALIBRATED", SCHEME, "Regions calibrated to the standard Centiloid masks")

TRACER = Code("349358000", "SCT", "Radiopharmaceutical agent")
CENTILOID_UNIT = Code("{Centiloid}", "UCUM", "Centiloids")
CENTILOID_RATE_UNIT = Code("{Centiloid}/a", "UCUM", "Centiloids a year")

RANGES = {"negative": codes.SCT.Negative, "intermediate": codes.SCT.Intermediate, "positive": codes.SCT.Positive}
SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
REGIONS = {
    "frontal": codes.SCT.FrontalLobe,
    "temporal": codes.SCT.TemporalLobe,
    "parietal": codes.SCT.ParietalLobe,
    "precuneus": Code("PRECUNEUS_PC", SCHEME, "Precuneus and posterior cingulate"),
    "striatum": codes.SCT.CorpusStriatum,
}
OTHER_REFERENCES = {"cerebellar_grey": codes.SCT.CerebellarCortex, "pons": Code("49557009", "SCT", "Pons")}

_TRACERS = {
    "florbetaben": codes.SCT.FlorbetabenF18,
    "florbetapir": codes.SCT.FlorbetapirF18,
    "flutemetamol": codes.SCT.FlutemetamolF18,
    "pib": codes.DCM.PittsburghCompoundBC11,
}


def tracer_code(name: str) -> Code:
    if not name:
        return codes.SCT.Unknown
    return _TRACERS.get(name) or Code(name.upper(), SCHEME, name)
