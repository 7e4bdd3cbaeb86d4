"""The stored summary of one source's validation."""

from pydantic import BaseModel


class SourceSummary(BaseModel):
    """The row counts and failures of one source.

    Attributes:
        file: The source's display name.
        crs: The projection that the source is measured in, if it has coordinates.
        rows: The number of rows read. It always equals `kept + quarantined`.
        kept: The number of rows that passed.
        quarantined: The number of rows that were quarantined or excluded.
        repaired: The number of kept rows whose geometry was repaired.
        reasons: The number of quarantined rows, by reason.
        labelled: The number of kept buildings that have a label.
        labels_rejected: The number of cleared labels, by reason. Their rows are kept and predicted.
        notes: Other counts by description, such as the number of buildings covered.
        from_osm: Whether any file is in an OpenStreetMap format.
        expectations: The number of expectations in the suite.
        failures: The reasons why the source cannot be used. It is empty if the source is valid.
    """

    file: str
    crs: str | None
    rows: int
    kept: int
    quarantined: int
    repaired: int
    reasons: dict[str, int]
    labelled: int = 0
    labels_rejected: dict[str, int] = {}
    notes: dict[str, int] = {}
    from_osm: bool = False
    expectations: int
    failures: list[str]
