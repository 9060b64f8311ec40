"""The smooth shading that an MRI coil lays over a scan."""

import numpy as np
from numpy.polynomial import legendre

from kerasmed.imaging.tissues import classify

_DEGREE = 3
_ROUNDS = 4
_SAMPLES = 15_000


def bias_field(volume: np.ndarray, priors: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The field to divide a scan of any contrast by. Its geometric mean in the mask is 1.

    Tissues and field are fitted in turn: the field is the polynomial that best explains how each voxel of grey
    or white matter differs, in logarithms, from its tissue's mean. `priors` is as for `tissue_maps`.
    """
    points = np.argwhere(mask & (volume > 0))
    points = points[:: 1 + len(points) // _SAMPLES]
    values, known = volume[*points.T], priors[:, *points.T]
    x, y, z = (legendre.legvander(np.linspace(-1, 1, length), _DEGREE).astype(np.float32) for length in volume.shape)
    used = np.indices((_DEGREE + 1,) * 3).sum(axis=0) <= _DEGREE
    basis = np.einsum("ni,nj,nk->nijk", x[points[:, 0]], y[points[:, 1]], z[points[:, 2]])[:, used]
    terms = np.zeros(used.shape, np.float32)
    for _ in range(_ROUNDS):
        shares = classify(values / np.exp(basis @ terms[used]), known)
        # White matter is the evener tissue; mixed voxels and fluid say little of the field.
        weights = shares[2] ** 2 + 0.4 * shares[1] ** 2
        design = np.c_[basis, shares[1]]
        terms[used] = np.linalg.lstsq(design * weights[:, None], np.log(values) * weights, rcond=1e-5)[0][:-1]
    field = np.einsum("ijk,xi,yj,zk->xyz", terms, x, y, z, optimize=True)
    # A polynomial runs away where nothing holds it.
    return np.exp(field.clip(field[mask].min(), field[mask].max()) - field[mask].mean())
