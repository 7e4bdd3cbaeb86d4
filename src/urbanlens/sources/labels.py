"""The spec of a table of labels by building id, which any model of buildings can use."""

from urbanlens.config.sources import LabelSource
from urbanlens.sources.spec import SourceSpec

LABEL_SOURCE = SourceSpec(
    settings=LabelSource,
    reader="urbanlens.sources.label_tables:read_labels",
    expectations="urbanlens.validation.suites:build_label_suite",
    joins=("buildings",),
)
