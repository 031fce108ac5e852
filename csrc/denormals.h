// Treats denormal numbers as zero for a while. It has internal linkage, since per_target/ includes it too.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace diagcfm {
namespace {

// Denormal numbers are a hundred times slower on many x86 cores. This also gives all threads the same
// rounding.
class FlushDenormals {
#if defined(__x86_64__)
 public:
  FlushDenormals() { _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kDenormalsAreZero); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kDenormalsAreZero = 0x40;
  const unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace
}  // namespace diagcfm
