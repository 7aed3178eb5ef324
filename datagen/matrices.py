"""Term weights as sparse matrices."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse


def rows_matrix(rows: Sequence[Mapping[int, float]], columns: np.ndarray) -> sparse.csr_array:
    """[rows, columns], where `columns` holds sorted term ids. Other terms are left out."""
    ids = np.fromiter((term for row in rows for term in row), np.int64)
    weights = np.fromiter((weight for row in rows for weight in row.values()), np.float32)
    owners, kept = np.repeat(np.arange(len(rows)), [len(row) for row in rows]), np.isin(ids, columns)
    return sparse.csr_array((weights[kept], (owners[kept], columns.searchsorted(ids[kept]))), (len(rows), len(columns)))
