// Rounds each row of inputs to integers on a grid of its own, so that no calibration data is needed.
#pragma once

#include <utility>

#include "layer.h"
#include "simd.h"

namespace diagcfm::simd {
namespace {

// input * input_scale = origin + step * integer. A row that is not finite has a step that is not finite.
struct RowGrids {
  float origins[kBlockRows], steps[kBlockRows];
};
static_assert(kBlockRows % kLanes == 0);

// Every second lane of a, then of b, from lane kFirst.
template <int kFirst, int... kLane>
DIAGCFM_INLINE Unsigned alternate_lanes(Unsigned a, Unsigned b, std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (2 * kLane + kFirst)...);
#else
  return __builtin_shuffle(a, b, Unsigned{(2 * kLane + kFirst)...});
#endif
}

// Lane i is the largest lane of vectors[i]. That takes three operations a vector, against eight one by one.
template <int kCount = kLanes>
DIAGCFM_INLINE Unsigned largest_lanes(const Unsigned* vectors) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    constexpr auto kAll = std::make_integer_sequence<int, kLanes>();
    const Unsigned a = largest_lanes<kCount / 2>(vectors),
                   b = largest_lanes<kCount / 2>(vectors + kCount / 2);
    return max(alternate_lanes<0>(a, b, kAll), alternate_lanes<1>(a, b, kAll));
  }
}

// Fits grids to at most kLanes rows. Comparing the bits as integers finds the largest positive and the
// largest negative value, and unlike a comparison of floats it never loses a NaN.
DIAGCFM_INLINE void fit_grids(const PackedLayer& layer, Matrix input, size_t rows, Levels levels,
                              float* origins, float* steps) {
  Unsigned highs[kLanes], lows[kLanes];
  const size_t inputs = layer.inputs;
  for (size_t row = 0; row < kLanes; ++row) {
    Integers high{};
    Unsigned low = (Unsigned)broadcast(-0.0f);
    for (size_t at = 0; row < rows && at < inputs; at += kLanes) {
      const Vector value = load(input.row(row) + at) * load(layer.input_scales + at);
      high = max(high, (Integers)value);
      low = max(low, (Unsigned)value);
    }
    highs[row] = (Unsigned)high;
    lows[row] = low;
  }
  constexpr float kSmallestStep = 1e-35f;  // Keeps a row of zeros from dividing by zero.
  const Vector high = (Vector)largest_lanes(highs), low = (Vector)largest_lanes(lows);
  const Vector step =
      fma(high - low, broadcast(1.0f / (levels.highest - levels.lowest)), broadcast(kSmallestStep));
  store(steps, step);
  store(origins, fma(step, broadcast(-levels.lowest), low));
}

// Writes the integers to `words`, whose rows are as long as the input's. What follows a row's last input is
// arbitrary, and meets weights of zero.
template <class Kind>
DIAGCFM_INLINE void quantize(const PackedLayer& layer, Matrix input, size_t rows, Matrix words,
                             RowGrids& grids) {
  float factors[kBlockRows], shifts[kBlockRows];
  for (size_t row = 0; row < rows; row += kLanes) {
    fit_grids(layer, input.from_row(row), rows - row, Kind::kLevels, grids.origins + row, grids.steps + row);
    const Vector factor = 1.0f / load(grids.steps + row);
    store(factors + row, factor);
    store(shifts + row, -load(grids.origins + row) * factor);
  }
  const size_t inputs = layer.inputs;
  for (size_t at = 0; at < inputs; at += 4 * kLanes) {
    Vector scales[4];
    DIAGCFM_UNROLL
    for (int part = 0; part < 4; ++part) scales[part] = load(layer.input_scales + at + part * kLanes);
    for (size_t row = 0; row < rows; ++row) {
      Vector values[4];
      DIAGCFM_UNROLL
      for (int part = 0; part < 4; ++part) {
        const Vector value = load(input.row(row) + at + part * kLanes) * scales[part];
        values[part] = fma(value, broadcast(factors[row]), broadcast(shifts[row]));
      }
      Kind::narrow(values, words.row(row) + at / Kind::kInputsPerWord);
    }
  }
}

}  // namespace
}  // namespace diagcfm::simd
