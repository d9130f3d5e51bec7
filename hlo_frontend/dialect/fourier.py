"""The Fourier transform."""

from conversion.dialects.linalg_ext import spectrum_type
from conversion.ir import attribute, operand
from conversion.ir.attribute_kinds import INT_LIST
from hlo_frontend.dialect.attribute_kinds import enum
from hlo_frontend.dialect.base import HloOp, compatible
from hlo_frontend.dialect.sizes import Sizes
from typeconv import TensorType, Type


class Fft(HloOp, name="stablehlo.fft"):
    source = operand(TensorType)
    kind = attribute(enum("fft_type", "FFT IFFT RFFT IRFFT"), "fft_type")
    lengths = attribute(INT_LIST, "fft_length")
    syntax = "$source, type = $kind, length = $lengths$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        source, result = self.source.type, self.result.type
        self.check(1 <= len(self.lengths) <= 3, "needs one to three lengths", "C3")
        signal, spectrum = (result, source) if self.kind[0] == "I" else (source, result)
        expected = spectrum_type(signal, self.lengths, real="R" in self.kind)
        problem = f"cannot give {result} by an {self.kind} of {list(self.lengths)} on {source}"
        if expected is None or min(self.lengths) < 0 or not compatible(expected, spectrum):
            raise self.error(problem, "C2, C4, C5")
        count = len(self.lengths)
        wanted = expected.shape[-count:] if self.kind[0] == "I" else self.lengths
        sizes.same(sizes.shape(self.source)[-count:], wanted, problem, "C4, C5")
        return result
