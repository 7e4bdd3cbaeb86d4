"""The classification of building uses as residential or not."""

import re

import pandas as pd

# The terms are those of OpenStreetMap, Overture, Ordnance Survey, and French and German registers.
_RESIDENTIAL_USES = (
    r"apartments?|bungalows?|cottages?|(?:semi.?)?detached|domestic|dormitory|dwellings?|flats?|"
    r"homes?|houses?|housing|maisonettes?|mixed|r[ée]sidenti[ae]l|tenements?|terraced?|wohn\w*|"
    r"^rd?\d*$|true"
)
_OVERRIDING_NON_RESIDENTIAL_USES = (
    r"non.?(?:r[ée]sidenti[ae]l|domestic)|(?:public|boat|green|ware|club).?house|annexe|barns?|"
    r"carports?|garages?|outbuildings?|sheds?|^rg\d*$"
)
_NON_RESIDENTIAL_USES = (
    r"agric\w+|church|civic|college|commerc\w+|education\w*|factory|hangar|hospital|hotel|"
    r"industr\w+|kindergarten|kiosk|medical|offices?|parking|public|religi\w+|restaurant|retail|"
    r"roof|schools?|services?|shops?|sport\w*|stadium|station|stores?|supermarket|transport\w*|"
    r"university|utility|workshops?|^c[a-z]?\d*$|false"
)
# The first pattern that matches decides, so that "public house" is not a house.
_RULES = (
    (_OVERRIDING_NON_RESIDENTIAL_USES, False),
    (_RESIDENTIAL_USES, True),
    (_NON_RESIDENTIAL_USES, False),
)


def classify_residential(uses: pd.Series, residential_uses: list[str] | None) -> pd.Series:
    """Classify each building's use, ignoring case.

    Args:
        uses: The text of each building's use.
        residential_uses: The values that mean residential, or None to recognise common terms.

    Returns:
        A nullable boolean for each building. It is NA if the use is blank, or is not a recognised
        term, such as OpenStreetMap's `yes`.
    """
    uses = uses.astype("string").str.casefold()
    if residential_uses:
        is_listed = uses.isin([use.strip().casefold() for use in residential_uses])
        return is_listed.astype("boolean").mask(uses.isna())
    return uses.map({use: _classify_use(use) for use in uses.dropna().unique()}).astype("boolean")


def _classify_use(use: str) -> bool | None:
    for pattern, is_residential in _RULES:
        if re.search(rf"\b(?:{pattern})\b", use.replace("_", " ")):
            return is_residential
    return None
