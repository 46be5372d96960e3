"""The forms in which users hold a column of whole numbers."""

import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

FORMS = {
    "list": list,
    "tuple": tuple,
    "generator": lambda x: (value for value in x),
    "unsigned": lambda x: np.array(x, np.uint8),
    "float32": lambda x: np.array(x, np.float32),
    "objects": lambda x: np.array(x, object),
    "column": lambda x: np.array(x)[:, None],
    "unmasked": np.ma.masked_array,
    "nullable": lambda x: pd.Series(x, dtype="Int64"),
    "shuffled index": lambda x: pd.Series(x, index=range(len(x), 0, -1)),
    "data frame": pd.DataFrame,
    "polars": pl.Series,
    "data array": lambda x: xr.DataArray(np.array(x)),
}
