"""The arrays that one worker leaves for another."""

from pathlib import Path

import numpy as np

INPUTS = "inputs.npz"
REFERENCE = "reference.npz"


def save_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    # Prefixed, since an input called `file` would clash with savez's own argument.
    np.savez(path, allow_pickle=False, **{f"_{name}": array for name, array in arrays.items()})


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as stored:
        return {name[1:]: stored[name] for name in stored.files}
