"""Searching, interpolation and histograms."""

from typing import Any

import numpy as np

from tilery._trace.expressions import Expressions as Tracer
from tilery._trace.library import implements
from tilery._trace.numpy_library.arguments import flag, pair, shape_of
from tilery._trace.values import is_sequence


@implements(np.searchsorted, method="searchsorted")
def _searchsorted(t: Tracer, a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right"):
        t.refuse("search side must be 'left' or 'right'", "ValueError")
    return t.e.search_sorted(a if sorter is None else t.e.get_item(a, [sorter]), v, side == "right")


implements(np.digitize)(lambda t, x, bins, right=False: t.e.digitize(x, bins, flag(t, right, "right")))
implements(np.interp)(lambda t, x, xp, fp, left=None, right=None: t.e.interp(x, xp, fp, left, right))
implements(np.bincount)(lambda t, x, weights=None, minlength=0: t.e.bincount(x, weights, minlength))


def _is_count(t: Tracer, bins: Any) -> bool:
    if isinstance(bins, str):
        t.refuse(f"a kernel cannot choose bins by the rule '{bins}'; give their number or their edges")
    return not shape_of(t, bins)


def _edges(t: Tracer, samples: Any, bins: Any, bounds: Any, as_samples: bool) -> Any:
    if not _is_count(t, bins):
        return t.e.array(bins, None)
    return t.e.even_edges(samples, bins, [] if bounds is None else pair(t, bounds, "range"), as_samples)


implements(np.histogram_bin_edges)(lambda t, a, bins=10, range=None: _edges(t, a, bins, range, True))


@implements(np.histogram)
def _histogram(t: Tracer, a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    edges = _edges(t, a, bins, range, True)
    return t.e.histogram([a], [edges], [_is_count(t, bins)], weights, flag(t, density, "density")), edges


@implements(np.histogram2d)
def _histogram2d(
    t: Tracer, x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    # NumPy first makes one array of the two.
    samples = [t.e.astype(a, t.e.result_type([x, y])) for a in (x, y)]
    bins = bins if is_sequence(bins) and len(bins) == 2 else (bins, bins)
    ranges = (None, None) if range is None else pair(t, range, "range")
    edges = [_edges(t, *each, False) for each in zip(samples, bins, ranges, strict=True)]
    weights = None if weights is None else t.e.astype(weights, "float64")
    counts = t.e.histogram(samples, edges, [_is_count(t, n) for n in bins], weights, flag(t, density, "density"))
    return t.e.astype(counts, "float64"), *edges
