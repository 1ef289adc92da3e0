"""Finding out which axes of several layers are the same, as seqloom's ops match dims by identity alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import seqloom as sl
from seqloom.errors import DimError
from seqloom_netdict.axes import features_of, renamed


@dataclass(frozen=True)
class Matcher:
    """Static axes match by size, and dynamic ones unless they come from different axes of the data."""

    distinct: Collection[sl.Dim]
    """The dims that match no other among them."""
    outer: bool | None
    """Whether the result may have more axes than any source. With None it may, but not two of features."""
    strict_widths: bool

    def aligned(self, sources: Sequence[sl.Tensor], *, joining: bool = False) -> tuple[list[sl.Tensor], list[sl.Dim]]:
        """The sources with shared dims, and the dims of a result. When ``joining``, the features are left out."""

        def own(x: sl.Tensor) -> list[sl.Dim]:
            return x.remaining_dims(features_of(x)) if joining else list(x.dims)

        lead = max(sources, key=lambda x: (len(x.dims), sum(dim.dimension != 1 for dim in x.dims)))
        dims, results, dropped = own(lead), [], set()
        for x in sources:
            free = [dim for dim in dims if dim not in x.dims]
            strangers = [dim for dim in own(x) if dim not in dims]
            for dim in sorted(strangers, key=lambda dim: dim != x.feature_dim):
                if partners := [other for other in free if self._fit(dim, other)]:
                    role = dim == x.feature_dim
                    partner = min(partners, key=lambda d: ((d == lead.feature_dim) != role, d.name != dim.name))
                    x = self._renamed(x, dim, partner)
                    free.remove(partner)
                    strangers.remove(dim)
            for dim in strangers:
                if dim.dimension == 1 and free:
                    dropped.add(dim)
                elif single := [other for other in free if other.dimension == 1]:
                    dims[dims.index(single[-1])] = dim
                    dropped.add(single[-1])
                    free.remove(single[-1])
                elif self.outer or (self.outer is None and not (dim == x.feature_dim and lead.feature_dim in free)):
                    dims.insert(_place(dim, x, dims, lead), dim)
                else:
                    raise DimError(f"the axis {dim} of its source {x} matches none of {lead}")
            results.append(x)
        for dim in dropped:
            results = [sl.squeeze(x, dim) if dim in x.dims else x for x in results]
        return results, dims

    def _fit(self, a: sl.Dim, b: sl.Dim) -> bool:
        if a.dimension != b.dimension or a.is_batch_dim() or b.is_batch_dim():
            return False
        if a.is_dynamic():
            a, b = origin(a), origin(b)
        return a == b or not (a in self.distinct and b in self.distinct)

    def _renamed(self, x: sl.Tensor, dim: sl.Dim, partner: sl.Dim) -> sl.Tensor:
        widths = dim.width, partner.width
        if self.strict_widths and all(type(width) is int for width in widths) and widths[0] != widths[1]:
            raise DimError(f"its sources have {widths[1]} and {widths[0]} frames along {partner} and {dim}")
        return renamed(x, dim, partner)


def origin(dim: sl.Dim) -> sl.Dim:
    """The dim that a dynamic one is computed from."""
    while (parent := dim.derived_from_tag) is not None:
        dim = parent
    return dim


def _place(dim: sl.Dim, x: sl.Tensor, dims: list[sl.Dim], lead: sl.Tensor) -> int:
    if dim.is_batch_dim():
        return 0
    if dim.is_dynamic():
        return max((i + 1 for i, other in enumerate(dims) if other.is_dynamic()), default=0)
    return dims.index(lead.feature_dim) if dim != x.feature_dim and lead.feature_dim in dims else len(dims)
