// Complex numbers and Fourier transforms.
#include "frontend/complex.h"
#include "frontend/fft/fft.h"
#include "frontend_methods.h"

namespace tilery::python {

void bind_complex(Methods& def) {
  def("real_of", real_of)("imaginary_of", imaginary_of)("conjugate", conjugate)("angle", angle);
  def("join_parts", join_parts)("python_complex", python_complex)("cmath_function", cmath_function);
  def("fourier_transform", fourier_transform)("frequencies", frequencies);
}

}  // namespace tilery::python
