"""Variables of a MATLAB file, in the classic format or in v7.3's HDF5."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np


def read_mat(path: Path, names: list[str]) -> dict[str, np.ndarray]:
    """Those of `names` that the file has, in MATLAB's shape. A damaged file raises OSError or ValueError."""
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return {name: _from_hdf5(file, file[name][()]) for name in names if name in file}
    try:
        with open(path, "rb") as stream:
            variables = scipy.io.loadmat(stream, variable_names=names)
    except (scipy.io.matlab.MatReadError, zlib.error) as error:
        raise ValueError(error) from error
    return {name: variables[name] for name in names if name in variables}


def _from_hdf5(file: Any, array: np.ndarray) -> np.ndarray:
    """HDF5 holds the transpose, and a cell array of strings as references to arrays of UTF-16 code units."""
    if array.dtype != object:
        return array.T
    return np.array([file[cell][()].astype("<u2").tobytes().decode("utf-16-le") for cell in array.ravel()])
