import base64
import re
from io import BytesIO
from pathlib import Path

import geopandas as gpd
import matplotlib as mpl
import numpy as np
import pandas as pd
import shapely
from matplotlib.image import imread

from urbanlens import api
from urbanlens.models.height import figures


def test_report_contains_the_verdict_and_no_external_resource(demo):
    status = api.status(demo[0])
    page = Path(status.last_run.report).read_text()
    for text in status.release, "synthetic", "Data quality", *status.models["height"].gate.reasons:
        assert text in page
    assert set(re.findall(r'(?:src|href)="(.{14})', page)) == {"data:image/png"}


def test_height_map_colours_each_building_by_its_value():
    footprints = gpd.GeoSeries(shapely.box([0, 50], 0, [40, 90], 90), ["low", "tall"])
    uri = figures.plot_height_maps(
        footprints, pd.Series({"tall": 99, "low": 1}), pd.Series(dtype=float), ""
    )
    image = imread(BytesIO(base64.b64decode(uri.partition(",")[2])))
    row, width = image[len(image) // 2], image.shape[1]
    expected = mpl.colormaps["viridis_r"]([0.0, 1.0])
    np.testing.assert_allclose(row[[int(0.15 * width), int(0.35 * width)]], expected, atol=0.01)
