"""Predict building height, energy efficiency and wellbeing from open geospatial data.

The Python interface is `urbanlens.api`.
"""

import os

# These dependencies send telemetry unless it is disabled before they are imported.
os.environ.update(
    BENTOML_DO_NOT_TRACK="True",
    DO_NOT_TRACK="1",
    GX_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
)
