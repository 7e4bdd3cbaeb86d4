"""The parsing of UPRNs, angles and times as users type them."""

import numpy as np
import pandas as pd

from urbanlens.io import parsing


def test_parse_uprns_separators_and_wide_digits_are_accepted():
    cells = ["100,012,000,001", "100 012 000 001", "100012000001.0", "１０００１２０００００１"]  # noqa: RUF001
    cells = pd.Series(cells, dtype="string[pyarrow]")
    assert (
        set(parsing.parse_uprns(cells, "a.csv"))
        == set(parsing.parse_numbers(cells, False))
        == {100012000001}
    )


def test_parse_angles_commas_and_hemispheres_return_degrees():
    cells = pd.Series(["40.712", "NA", "73,990", "\u22121.250", "1.25° W", "56.5n", None])
    np.testing.assert_array_equal(
        parsing.parse_angles(cells), [40.712, np.nan, 73.99, -1.25, -1.25, 56.5, np.nan]
    )


def test_parse_times_twelve_hour_clock_returns_time_of_day():
    cells = ["1/2/21 3:05 PM", "1/2/21 12:05:00 am", "1/2/21 12:05pm", "1/2/21 15:05", "1/2/21"]
    times = parsing.parse_times(pd.Series(cells, dtype="string[pyarrow]"))
    assert list(times // pd.Timedelta(minutes=1)) == [905, 5, 725, 905, 0]
