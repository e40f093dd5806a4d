// np.fft, along one axis.
#pragma once

#include "frontend/emitter.h"

namespace tilery::frontend {

// `name` is fft, ifft, rfft or irfft, and `norm` is backward, ortho or forward.
Value fourier_transform(Emitter& e, std::string_view name, const Value& value, const std::optional<Value>& length,
                        int axis, std::string_view norm);

// fftfreq, or rfftfreq if `one_sided`.
Value frequencies(Emitter& e, const Value& length, const Value& spacing, bool one_sided);

}  // namespace tilery::frontend
