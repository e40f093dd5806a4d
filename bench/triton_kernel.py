"""The smallest useful Triton kernel, whose launch a warm call is compared with."""

import triton
import triton.language as tl


@triton.jit
def add_block(a, b, out, length, block: tl.constexpr):  # Triton gives other annotations a meaning.
    at = tl.program_id(0) * block + tl.arange(0, block)
    inside = at < length
    tl.store(out + at, tl.load(a + at, mask=inside) + tl.load(b + at, mask=inside), mask=inside)
