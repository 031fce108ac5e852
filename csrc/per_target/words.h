// Multiplies 32-bit words of inputs by words of weights, in the ways that this target does well.
#pragma once

#include "layer.h"
#include "simd.h"

namespace diagcfm::simd {
namespace {

struct Float32 {
  using Lanes = Vector;
  static DIAGCFM_INLINE Lanes spread(const float* word) { return broadcast(*word); }
  static DIAGCFM_INLINE Lanes add(Lanes a, Lanes b) { return a + b; }
  static DIAGCFM_INLINE Lanes dot(Lanes sum, Lanes inputs, Lanes weights) {
    return fma(inputs, weights, sum);
  }
};

struct IntegerWord {
  using Lanes = Integers;
  static DIAGCFM_INLINE Lanes spread(const float* word) { return load<int32_t>(word) + Integers{}; }
  // The sums of a row that is not finite are arbitrary, and may wrap.
  static DIAGCFM_INLINE Lanes add(Lanes a, Lanes b) { return (Lanes)((Unsigned)a + (Unsigned)b); }
};

// `narrow` rounds four vectors to the nearest integers and stores them side by side.
struct Int16 : IntegerWord {
  // A sum of 1024 products must fit in 32 bits, so 12 for the inputs leave the weights about 10.
  static constexpr Levels kLevels{-2047, 2047};
  static constexpr size_t kInputs = 2;
  static DIAGCFM_INLINE Lanes dot(Lanes sum, Lanes inputs, Lanes weights);
  static DIAGCFM_INLINE void narrow(const Vector (&values)[4], float* words);
};

struct Int8 : IntegerWord {
#if defined(__aarch64__)
  static constexpr Levels kLevels{-128, 127};
#else
  static constexpr Levels kLevels{0, 255};  // x86 multiplies unsigned inputs by signed weights.
#endif
  static constexpr size_t kInputs = 4;
  static DIAGCFM_INLINE Lanes dot(Lanes sum, Lanes inputs, Lanes weights);
  static DIAGCFM_INLINE void narrow(const Vector (&values)[4], float* words);
};

// The dot products are assembly because GCC copies the accumulator around each of their intrinsics. Packing
// works within 128-bit quarters or halves, so a permutation restores the order afterwards.
#if defined(__AVX512VNNI__)
constexpr bool kHasInt16 = true, kHasInt8 = true;

DIAGCFM_INLINE __m512i pack_pair(Vector first, Vector second) {
  return _mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xFFFF, first),
                            _mm512_maskz_cvtps_epi32(0xFFFF, second));
}

Integers Int16::dot(Integers sum, Integers inputs, Integers weights) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
  return sum;
}

void Int16::narrow(const Vector (&values)[4], float* words) {
  const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
  store(words, _mm512_maskz_permutexvar_epi64(0xFF, order, pack_pair(values[0], values[1])));
  store(words + kLanes, _mm512_maskz_permutexvar_epi64(0xFF, order, pack_pair(values[2], values[3])));
}

Integers Int8::dot(Integers sum, Integers inputs, Integers weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
  return sum;
}

void Int8::narrow(const Vector (&values)[4], float* words) {
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  const __m512i bytes = _mm512_packus_epi16(pack_pair(values[0], values[1]), pack_pair(values[2], values[3]));
  store(words, _mm512_maskz_permutexvar_epi32(0xFFFF, order, bytes));
}

#elif defined(__AVX2__) && !defined(__AVX512F__)
constexpr bool kHasInt16 = true;

DIAGCFM_INLINE __m256i pack_pair(Vector first, Vector second) {
  return _mm256_packs_epi32(_mm256_cvtps_epi32(first), _mm256_cvtps_epi32(second));
}

void Int16::narrow(const Vector (&values)[4], float* words) {
  store(words, _mm256_permute4x64_epi64(pack_pair(values[0], values[1]), 0xD8));
  store(words + kLanes, _mm256_permute4x64_epi64(pack_pair(values[2], values[3]), 0xD8));
}

#if defined(__AVXVNNI__)
constexpr bool kHasInt8 = true;

Integers Int16::dot(Integers sum, Integers inputs, Integers weights) {
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(inputs), "x"(weights));
  return sum;
}

Integers Int8::dot(Integers sum, Integers inputs, Integers weights) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(inputs), "x"(weights));
  return sum;
}

void Int8::narrow(const Vector (&values)[4], float* words) {
  const __m256i bytes = _mm256_packus_epi16(pack_pair(values[0], values[1]), pack_pair(values[2], values[3]));
  store(words, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

#else
constexpr bool kHasInt8 = false;  // The 8-bit multiply of plain AVX2 saturates.

Integers Int16::dot(Integers sum, Integers inputs, Integers weights) {
  const __m256i products = _mm256_madd_epi16((__m256i)inputs, (__m256i)weights);
  asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
  return sum;
}
#endif

#elif defined(__ARM_FEATURE_DOTPROD)
constexpr bool kHasInt16 = false, kHasInt8 = true;

DIAGCFM_INLINE int8x8_t pack_pair(Vector first, Vector second) {
  return vqmovn_s16(vcombine_s16(vqmovn_s32(vcvtnq_s32_f32(first)), vqmovn_s32(vcvtnq_s32_f32(second))));
}

Integers Int8::dot(Integers sum, Integers inputs, Integers weights) {
  return vdotq_s32(sum, (int8x16_t)weights, (int8x16_t)inputs);
}

void Int8::narrow(const Vector (&values)[4], float* words) {
  store(words, vcombine_s8(pack_pair(values[0], values[1]), pack_pair(values[2], values[3])));
}

#else
constexpr bool kHasInt16 = false, kHasInt8 = false;
#endif

}  // namespace
}  // namespace diagcfm::simd
