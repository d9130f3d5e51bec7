"""Fourier transforms in SciPy, for programs that run in this process."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.fft

from conversion.runtime.arrays import Array
from conversion.runtime.routines import routine


@routine("fourier.transform")
def transform(
    inputs: Sequence[Array], outputs: Sequence[Array], options: Mapping[str, str]
) -> None:
    [source], [result] = inputs, outputs
    if source.size and result.size:
        function = getattr(scipy.fft, f"{options['kind'].lower()}n")
        np.copyto(result, function(source, list(map(int, options["lengths"].split()))))
