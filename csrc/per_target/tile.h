// What the ways of computing a layer have in common: a tile of sums in registers, and reductions over rows.
#pragma once

#include <utility>

#include "layer.h"
#include "simd.h"

namespace diagcfm::simd {
namespace {

static_assert(kBlockRows % kLanes == 0);

// A block's inputs in the form that an arithmetic multiplies. Each row has a scale and an offset of its own,
// so that no calibration data is needed. A row that is not finite has a scale that is not finite.
struct Operands {
  Matrix words;
  size_t rows;
  float scales[kBlockRows], offsets[kBlockRows];
};

// Keeps a row of zeros from dividing by zero.
constexpr float kSmallestScale = 1e-35f;

struct Tile {
  const PackedLayer& layer;
  const Operands& operands;
  Matrix output;
  size_t first_row, first_vector;
  // The stretch of the following tiles' weights that this one brings into the cache, and the bytes for a
  // word.
  uintptr_t ahead, ahead_step;

  const float* weights() const { return layer.weights + first_vector * layer.strip_floats; }
};

DIAGCFM_INLINE void prefetch_to_l1(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

DIAGCFM_INLINE void prefetch_to_l2(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Every second lane of a, then of b, from lane kFirst.
template <int kFirst, class V, int... kLane>
DIAGCFM_INLINE V alternate_lanes(V a, V b, std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (2 * kLane + kFirst)...);
#else
  return __builtin_shuffle(a, b, Integers{(2 * kLane + kFirst)...});
#endif
}

// Lane i combines all lanes of vectors[i], for i below `count`. That takes three operations for a vector,
// against eight one by one, and combines each vector's lanes in the same order.
template <int kMost = kLanes, class V, class Function>
DIAGCFM_INLINE V reduce_each(const V* vectors, size_t count, Function combine) {
  if constexpr (kMost == 1) {
    return *vectors;
  } else {
    constexpr int kHalf = kMost / 2;
    constexpr auto kAll = std::make_integer_sequence<int, kLanes>();
    const V a = reduce_each<kHalf>(vectors, count, combine);
    const V b = count > kHalf ? reduce_each<kHalf>(vectors + kHalf, count - kHalf, combine) : a;
    return combine(alternate_lanes<0>(a, b, kAll), alternate_lanes<1>(a, b, kAll));
  }
}

// Compares floats' bits as integers, which unlike a comparison of floats never loses a NaN.
DIAGCFM_INLINE Vector largest_bits(const Unsigned* vectors, size_t count) {
  return (Vector)reduce_each(vectors, count, [](Unsigned a, Unsigned b) { return max(a, b); });
}

}  // namespace
}  // namespace diagcfm::simd
