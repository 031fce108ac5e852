// Sums of products taken one word at a time, in float32 or in integers.
#pragma once

#include "per_target/tile.h"
#include "per_target/words.h"

namespace diagcfm::simd {
namespace {

// A layer of only one or two vectors would wait on latency, so its words are dealt out to kShares sums.
template <class Word, int kShares>
struct Direct {
  using Sum = typename Word::Lanes;
  // Six rows fill 24 of 32 registers, or 12 of 16, and load a vector of weights for six multiply-adds.
  static constexpr int kMostRows = 6;
  static constexpr int most_vectors(int rows) { return ((rows + 1) * 4 + 2 <= kRegisters ? 4 : 2) / kShares; }

  template <int kRows, int kVectors>
  static DIAGCFM_INLINE void accumulate(const Tile& tile, Sum (&sums)[kRows][kVectors]) {
    Sum shares[kShares][kRows][kVectors] = {};
    const float* weights = tile.weights();
    const float* word = tile.operands.words.row(tile.first_row);
    const float* const end = word + tile.layer.words;
    const size_t strip = tile.layer.strip_floats, stride = tile.operands.words.stride;
    uintptr_t ahead = tile.ahead;
    const uintptr_t ahead_step = tile.ahead_step;
    do {
      DIAGCFM_UNROLL
      for (int share = 0; share < kShares; ++share, ++word, weights += kLanes) {
        Sum columns[kVectors];
        DIAGCFM_UNROLL
        for (int vector = 0; vector < kVectors; ++vector)
          columns[vector] = load<Sum>(weights + vector * strip);
        DIAGCFM_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const Sum inputs = Word::spread(word + row * stride);
          DIAGCFM_UNROLL
          for (int vector = 0; vector < kVectors; ++vector) {
            shares[share][row][vector] = Word::dot(shares[share][row][vector], inputs, columns[vector]);
          }
        }
      }
      if constexpr (kRows > 3 && kShares == 1) {
        prefetch_to_l2(ahead);
        if constexpr (kLanes == 16) prefetch_to_l2(ahead + ahead_step / 2);
        ahead += ahead_step;
      }
    } while (word < end);
    DIAGCFM_UNROLL
    for (int at = 0; at < kShares * kRows * kVectors; ++at) {
      const int share = at / (kRows * kVectors), row = at / kVectors % kRows, vector = at % kVectors;
      sums[row][vector] =
          share ? Word::add(sums[row][vector], shares[share][row][vector]) : shares[0][row][vector];
    }
  }
};

template <class Word, int kShares>
struct Plain : Direct<Word, kShares> {
  static void prepare(const PackedLayer&, Matrix input, Operands& operands) { operands.words = input; }

  static DIAGCFM_INLINE Vector finish(const Tile& tile, size_t, size_t output, Vector sum) {
    return sum + load(tile.layer.biases + output);
  }
};

// Rounds a row so that input * input_scale = offset + scale * integer. What follows the row's last integer is
// arbitrary, and meets weights of zero.
template <class Word>
void quantize(const PackedLayer& layer, Matrix input, Operands& operands) {
  constexpr Levels kLevels = Word::kLevels;
  const size_t inputs = layer.inputs;
  const float* const input_scales = layer.input_scales;
  operands.words.stride = row_stride(round_up(inputs, 4 * kLanes) / Word::kInputs);
  for (size_t first = 0; first < operands.rows; first += kLanes) {
    const size_t count = min(operands.rows - first, size_t{kLanes});
    const Matrix rows = input.from_row(first), words = operands.words.from_row(first);
    // As signed integers the largest bits are the highest value's, and as unsigned ones the lowest value's.
    Unsigned highs[kLanes], lows[kLanes];
    for (size_t row = 0; row < count; ++row) {
      Integers high{};
      Unsigned low = (Unsigned)broadcast(-0.0f);
      for (size_t at = 0; at < inputs; at += kLanes) {
        const Vector value = load(rows.row(row) + at) * load(input_scales + at);
        high = max(high, (Integers)value);
        low = max(low, (Unsigned)value);
      }
      highs[row] = (Unsigned)high;
      lows[row] = low;
    }
    const Vector low = largest_bits(lows, count), range = largest_bits(highs, count) - low;
    const Vector scale =
        fma(range, broadcast(1.0f / (kLevels.highest - kLevels.lowest)), broadcast(kSmallestScale));
    const Vector offset = fma(scale, broadcast(-kLevels.lowest), low), factor = 1.0f / scale;
    float factors[kLanes], shifts[kLanes];
    store(operands.scales + first, scale);
    store(operands.offsets + first, offset);
    store(factors, factor);
    store(shifts, -offset * factor);
    for (size_t at = 0; at < inputs; at += 4 * kLanes) {
      Vector scales[4], values[4];
      DIAGCFM_UNROLL
      for (int part = 0; part < 4; ++part) scales[part] = load(input_scales + at + part * kLanes);
      for (size_t row = 0; row < count; ++row) {
        DIAGCFM_UNROLL
        for (int part = 0; part < 4; ++part) {
          const Vector value = load(rows.row(row) + at + part * kLanes) * scales[part];
          values[part] = fma(value, broadcast(factors[row]), broadcast(shifts[row]));
        }
        Word::narrow(values, words.row(row) + at / Word::kInputs);
      }
    }
  }
}

template <class Word, int kShares>
struct Quantized : Direct<Word, kShares> {
  static constexpr auto prepare = quantize<Word>;

  static DIAGCFM_INLINE Vector finish(const Tile& tile, size_t row, size_t output, Integers sum) {
    const Vector of_offset = load(tile.layer.weight_sums + output) * tile.operands.offsets[row];
    const Vector total =
        fma(__builtin_convertvector(sum, Vector), broadcast(tile.operands.scales[row]), of_offset);
    return fma(total, load(tile.layer.output_scales + output), load(tile.layer.biases + output));
  }
};

}  // namespace
}  // namespace diagcfm::simd
