// Float32 sums with a third fewer multiplications, for cores whose adders work beside their multipliers.
//
// Winograd's inner product gets two terms from one multiplication and two additions:
//
//     x wx + y wy = (x + wy) (y + wx) - x y - wx wy
//
// The sums of x y belong to a row and those of wx wy to an output, so each is computed once. Taking a third
// input in the plain way keeps two adders and two multipliers all busy: three terms in the time of two. The
// identity is accurate only if inputs and weights are of like size, so both are scaled to about 1.
#pragma once

#include "per_target/tile.h"

namespace diagcfm::simd {
namespace {

#if defined(DIAGCFM_SEPARATE_ADDERS)
constexpr bool kHasPaired = true;

struct Paired {
  using Sum = Vector;
  static constexpr size_t kChunk = 3 * kLanes;
  // Ten rows of two vectors take 20 sums, 6 weights, 3 inputs and 2 temporaries: 31 registers.
  static constexpr int kMostRows = 10;
  static constexpr int most_vectors(int rows) { return rows <= 3 ? 4 : rows <= 6 ? 3 : 2; }

  // Writes [chunk][row][third][lane], so that a tile finds all its rows at fixed distances.
  static void prepare(const PackedLayer& layer, Matrix input, Operands& operands) {
    // The largest input becomes 4, which makes the rms of a typical row that of the weights.
    constexpr float kLargestInput = 4;
    operands.words.stride = kChunk;
    for (size_t first = 0; first < operands.rows; first += kLanes) {
      const size_t count = min(operands.rows - first, size_t{kLanes});
      Unsigned magnitudes[kLanes];
      Vector products[kLanes];
      for (size_t row = 0; row < count; ++row) {
        magnitudes[row] = spread_row(layer, input.row(first + row), operands, first + row);
      }
      const Vector scale =
          fma(largest_bits(magnitudes, count), broadcast(1 / kLargestInput), broadcast(kSmallestScale));
      float factors[kLanes];
      store(operands.scales + first, scale);
      store(factors, 1.0f / scale);
      for (size_t row = 0; row < count; ++row)
        products[row] = scale_row(layer, operands, first + row, factors[row]);
      store(operands.offsets + first, reduce_each(products, count, [](Vector a, Vector b) { return a + b; }));
    }
  }

  template <int kRows, int kVectors>
  static DIAGCFM_INLINE void accumulate(const Tile& tile, Vector (&sums)[kRows][kVectors]) {
    const float* weights = tile.weights();
    const size_t strip = tile.layer.strip_floats, chunk_floats = tile.operands.rows * kChunk;
    const float* chunk = tile.operands.words.row(tile.first_row);
    uintptr_t ahead = tile.ahead;
    const uintptr_t ahead_step = tile.ahead_step;
    for (ptrdiff_t triples = tile.layer.words / 3; triples > 0; triples -= kLanes, chunk += chunk_floats) {
      const float* const end = chunk + min<ptrdiff_t>(triples, kLanes);
      for (const float* inputs = chunk; inputs != end; ++inputs, weights += kChunk) {
        Vector wx[kVectors], wy[kVectors], wz[kVectors];
        DIAGCFM_UNROLL
        for (int vector = 0; vector < kVectors; ++vector) {
          wx[vector] = load(weights + vector * strip);
          wy[vector] = load(weights + vector * strip + kLanes);
          wz[vector] = load(weights + vector * strip + 2 * kLanes);
        }
        DIAGCFM_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const float* triple = inputs + row * kChunk;
          const Vector x = broadcast(triple[0]), y = broadcast(triple[kLanes]),
                       z = broadcast(triple[2 * kLanes]);
          DIAGCFM_UNROLL
          for (int vector = 0; vector < kVectors; ++vector) {
            add_triple(sums[row][vector], x, y, z, wx[vector], wy[vector], wz[vector]);
          }
        }
        if (kRows > 6 && ahead_step > 0) {
          prefetch_to_l2(ahead);
          prefetch_to_l2(ahead + 3 * ahead_step / 2);
          ahead += 3 * ahead_step;
        } else if (kRows > 6) {
          // A lone tall tile reads too slowly for the hardware to fetch far enough ahead from main memory.
          constexpr size_t kBytesAhead = 3072;
          DIAGCFM_UNROLL
          for (int line = 0; line < 3 * kVectors; ++line) {
            prefetch_to_l1(reinterpret_cast<uintptr_t>(weights + line / 3 * strip + line % 3 * kLanes) +
                           kBytesAhead);
          }
        }
      }
    }
  }

  static DIAGCFM_INLINE Vector finish(const Tile& tile, size_t row, size_t output, Vector sum) {
    sum = sum - load(tile.layer.weight_sums + output) - tile.operands.offsets[row];
    return fma(sum * tile.operands.scales[row], load(tile.layer.output_scales + output),
               load(tile.layer.biases + output));
  }

 private:
  // sum += z wz + (x + wy) (y + wx). Compilers regroup these by kind, which leaves the adders idle 10%
  // longer.
  static DIAGCFM_INLINE void add_triple(Vector& sum, Vector x, Vector y, Vector z, Vector wx, Vector wy,
                                        Vector wz) {
    Vector left, right;
    asm volatile(
        "vaddps %[x], %[wy], %[left]\n\t"
        "vaddps %[y], %[wx], %[right]\n\t"
        "vfmadd231ps %[z], %[wz], %[sum]\n\t"
        "vfmadd231ps %[left], %[right], %[sum]"
        : [sum] "+v"(sum), [left] "=&v"(left), [right] "=&v"(right)
        : [x] "v"(x), [y] "v"(y), [z] "v"(z), [wx] "v"(wx), [wy] "v"(wy), [wz] "v"(wz));
  }

  // Copies a row's inputs times their scales, and returns the bits of their largest magnitudes.
  static DIAGCFM_INLINE Unsigned spread_row(const PackedLayer& layer, const float* inputs,
                                            const Operands& operands, size_t row) {
    Unsigned largest{};
    float* to = operands.words.row(row);
    const float* const input_scales = layer.input_scales;
    for (size_t at = 0, end = layer.inputs, jump = operands.rows * kChunk; at < end;
         at += kChunk, to += jump) {
      const size_t third = third_of_chunk(end, at, kLanes);
      DIAGCFM_UNROLL
      for (size_t part = 0; part < 3; ++part) {
        // Lanes past the third or the row have no scale, and may hold another row's NaN.
        const Vector scale = load(input_scales + at + part * kLanes);
        const Vector value = scale != 0 ? load(inputs + at + part * third) * scale : Vector{};
        largest = max(largest, (Unsigned)value & 0x7FFFFFFF);
        store(to + part * kLanes, value);
      }
    }
    return largest;
  }

  // Returns the sums of x y.
  static DIAGCFM_INLINE Vector scale_row(const PackedLayer& layer, const Operands& operands, size_t row,
                                         float factor) {
    Vector products{};
    float* chunk = operands.words.row(row);
    for (size_t at = 0, end = layer.inputs, jump = operands.rows * kChunk; at < end;
         at += kChunk, chunk += jump) {
      Vector thirds[3];
      DIAGCFM_UNROLL
      for (size_t part = 0; part < 3; ++part)
        store(chunk + part * kLanes, thirds[part] = load(chunk + part * kLanes) * factor);
      products = fma(thirds[0], thirds[1], products);
    }
    return products;
  }
};

#else
constexpr bool kHasPaired = false;
struct Paired;
#endif

}  // namespace
}  // namespace diagcfm::simd
