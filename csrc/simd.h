// Vectors of the widest size that this translation unit's target has. Only per_target/ includes this file.
// Everything has internal linkage, so that one target's code can never be linked into another's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define DIAGCFM_INLINE inline __attribute__((always_inline))
// A register tile stays in registers only if every loop over it is unrolled.
#define DIAGCFM_UNROLL _Pragma("GCC unroll 32")

namespace diagcfm::simd {
namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif

// These have the arithmetic and comparison operators and ?:, lane by lane. A cast between them keeps the
// bits.
using Vector = float __attribute__((vector_size(4 * kLanes)));
using Integers = int32_t __attribute__((vector_size(4 * kLanes)));
using Unsigned = uint32_t __attribute__((vector_size(4 * kLanes)));

// Addresses need no alignment.
template <class V = Vector>
DIAGCFM_INLINE V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
DIAGCFM_INLINE void store(void* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

DIAGCFM_INLINE Vector broadcast(float value) { return value - Vector{}; }

// a * b + c, rounded once on every target but portable x86.
DIAGCFM_INLINE Vector fma(Vector a, Vector b, Vector c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

// Both return b if either is NaN.
template <class V>
DIAGCFM_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

template <class V>
DIAGCFM_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

// 2^x, from a minimax polynomial for the fraction of x. Overflows to infinity, and keeps NaN.
template <size_t kTerms>
DIAGCFM_INLINE Vector exp2(Vector x, const float (&polynomial)[kTerms]) {
#if defined(__AVX512F__)
  const Vector fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
  constexpr float kRounder = 0x1.8p23f + 127;  // Adding it leaves a biased exponent in the lowest bits.
  x = min(broadcast(128.5f), max(broadcast(-126.5f), x));
  const Vector exponent = (x - 0.5f) + kRounder;
  const Vector fraction = x - (exponent - kRounder);
#endif
  Vector power = broadcast(polynomial[kTerms - 1]);
  DIAGCFM_UNROLL
  for (size_t term = kTerms - 1; term > 0; --term)
    power = fma(power, fraction, broadcast(polynomial[term - 1]));
#if defined(__AVX512F__)
  return _mm512_maskz_scalef_ps(0xFFFF, power, x);
#else
  return power * (Vector)((Unsigned)exponent << 23);
#endif
}

constexpr float kLog2E = 1.44269504f;
constexpr float kExactExp2[] = {0.999999925f,  0.693153071f,   0.240153624f,
                                0.0558263084f, 0.00898934228f, 0.00187757882f};
constexpr float kRoughExp2[] = {1.00172325f, 0.65764048f, 0.337188284f};

// Relative error 2e-7 near 0, growing to |x| * 1e-7.
DIAGCFM_INLINE Vector sigmoid(Vector x) { return 1.0f / (1.0f + exp2(x * -kLog2E, kExactExp2)); }

DIAGCFM_INLINE Vector silu(Vector x) { return x / (1.0f + exp2(x * -kLog2E, kExactExp2)); }

// Relative error 2e-3, which is below that of rounding to 8 bits.
DIAGCFM_INLINE Vector rough_silu(Vector x) {
  const Vector denominator = 1.0f + exp2(x * -kLog2E, kRoughExp2);
#if defined(__AVX512F__)
  return x * _mm512_maskz_rcp14_ps(0xFFFF, denominator);
#else
  return x / denominator;
#endif
}

}  // namespace
}  // namespace diagcfm::simd
