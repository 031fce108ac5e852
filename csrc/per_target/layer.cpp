// One linear layer with its bias and activation, a register tile at a time.
#include "layer.h"

#include <utility>

#include "per_target/direct.h"
#include "per_target/paired.h"
#include "simd.h"
#include "targets.h"

namespace diagcfm::simd {
namespace {

DIAGCFM_INLINE Vector leaky_relu(Vector x, float slope) { return x > 0 ? x : x * slope; }

template <int kRows, int kVectors, class Function>
DIAGCFM_INLINE void store_tile(const Vector (&values)[kRows][kVectors], Matrix output, Function activation) {
  DIAGCFM_UNROLL
  for (int at = 0; at < kRows * kVectors; ++at) {
    const int row = at / kVectors, vector = at % kVectors;
    store(output.row(row) + vector * kLanes, activation(values[row][vector]));
  }
}

template <class Method, int kRows, int kVectors>
void compute_tile(const Tile& tile) {
  typename Method::Sum sums[kRows][kVectors] = {};
  Method::accumulate(tile, sums);
  Vector values[kRows][kVectors];
  DIAGCFM_UNROLL
  for (int at = 0; at < kRows * kVectors; ++at) {
    const int row = at % kRows, vector = at / kRows;
    values[row][vector] =
        Method::finish(tile, tile.first_row + row, (tile.first_vector + vector) * kLanes, sums[row][vector]);
  }
  const Matrix output{tile.output.row(tile.first_row) + tile.first_vector * kLanes, tile.output.stride};
  const float slope = tile.layer.activation.slope;
  switch (tile.layer.activation.kind) {
    case Activation::none:
      return store_tile(values, output, [](Vector x) { return x; });
    case Activation::leaky_relu:
      return store_tile(values, output, [slope](Vector x) { return leaky_relu(x, slope); });
    case Activation::silu:
      return store_tile(values, output, [](Vector x) { return silu(x); });
    case Activation::rough_silu:
      return store_tile(values, output, [](Vector x) { return rough_silu(x); });
  }
}

using TileKernel = void (*)(const Tile&);
constexpr int kMostVectors = 4;

template <class Method, int kRows, int kVectors>
constexpr TileKernel kernel_if_it_fits() {
  if constexpr (kVectors <= Method::most_vectors(kRows)) return compute_tile<Method, kRows, kVectors>;
  return nullptr;
}

template <class Method, int... kShape>
DIAGCFM_INLINE TileKernel tile_kernel(size_t rows, size_t vectors, std::integer_sequence<int, kShape...>) {
  static constexpr TileKernel kKernels[] = {
      kernel_if_it_fits<Method, kShape / kMostVectors + 1, kShape % kMostVectors + 1>()...};
  return kKernels[(rows - 1) * kMostVectors + vectors - 1];
}

// Cuts a length into the fewest pieces, of nearly equal size: tiles of 5 and 5 rows are faster than 6 and 4.
struct EvenCut {
  unsigned pieces, shortest, longer;

  DIAGCFM_INLINE EvenCut(unsigned length, unsigned most)
      : pieces((length + most - 1) / most), shortest(length / pieces), longer(length % pieces) {}

  unsigned operator[](unsigned piece) const { return shortest + (piece < longer); }
};

// A few strips of weights stay in cache while all rows pass them.
template <class Method>
void apply_by(const PackedLayer& layer, Matrix input, Matrix output, size_t rows, size_t first, size_t end,
              float* scratch) {
  constexpr auto kShapes = std::make_integer_sequence<int, Method::kMostRows * kMostVectors>();
  Operands operands;
  operands.words.data = scratch;
  operands.rows = rows;
  Method::prepare(layer, input, operands);
  const EvenCut heights(rows, Method::kMostRows), widths(end - first, Method::most_vectors(heights[0]));
  const unsigned ahead_step = heights.pieces > 1 ? unsigned(widths[0] * sizeof(Vector)) / heights.pieces : 0;
  Tile tile{layer, operands, output, 0, first, 0, ahead_step};
  for (unsigned column = 0; column < widths.pieces; tile.first_vector += widths[column++]) {
    tile.first_row = 0;
    tile.ahead = reinterpret_cast<uintptr_t>(tile.weights() + widths[column] * layer.strip_floats);
    for (unsigned line = 0; line < heights.pieces; tile.first_row += heights[line++]) {
      tile_kernel<Method>(heights[line], widths[column], kShapes)(tile);
      tile.ahead += ahead_step * layer.words;
    }
  }
}

using LayerKernel = decltype(LayerKernels::apply);

template <template <class, int> class Method, class Word>
LayerKernel choose_shares(const PackedLayer& layer) {
  constexpr int kSums = kRegisters / 8;  // For each row of a full tile.
  if (layer.vectors == 1) return apply_by<Method<Word, kSums>>;
  return layer.vectors == 2 ? apply_by<Method<Word, kSums / 2>> : apply_by<Method<Word, 1>>;
}

// A template, so that what this target lacks is never compiled.
template <class Pairs, class Shorts, class Bytes>
void apply(const PackedLayer& layer, Matrix input, Matrix output, size_t rows, size_t first, size_t end,
           float* scratch) {
  LayerKernel kernel = choose_shares<Plain, Float32>(layer);
  if constexpr (kHasPaired) kernel = layer.arithmetic == Arithmetic::paired ? apply_by<Pairs> : kernel;
  if constexpr (kHasInt16)
    kernel = layer.arithmetic == Arithmetic::int16 ? choose_shares<Quantized, Shorts>(layer) : kernel;
  if constexpr (kHasInt8)
    kernel = layer.arithmetic == Arithmetic::int8 ? choose_shares<Quantized, Bytes>(layer) : kernel;
  kernel(layer, input, output, rows, first, end, scratch);
}

void activate(Activation activation, float* values, float* slopes, size_t count) {
  for (size_t at = 0; at < count; at += kLanes) {
    const Vector x = load(values + at);
    if (activation.kind == Activation::leaky_relu) {
      store(values + at, leaky_relu(x, activation.slope));
      // Adding 0 * x keeps a NaN, which the comparison alone would lose.
      store(slopes + at, fma(x, Vector{}, x > 0 ? broadcast(1) : broadcast(activation.slope)));
    } else {
      const Vector value = silu(x), gate = sigmoid(x);
      store(values + at, value);
      store(slopes + at, fma(value, 1.0f - gate, gate));
    }
  }
}

constexpr LayerKernels kKernels{
    kLanes,  kHasPaired, kHasInt16, kHasInt8, Int16::kLevels, Int8::kLevels, apply<Paired, Int16, Int8>,
    activate};

}  // namespace
}  // namespace diagcfm::simd

namespace diagcfm {
template <>
const LayerKernels& kernels_for<LayerKernels, DIAGCFM_TARGET>() {
  return simd::kKernels;
}
}  // namespace diagcfm
