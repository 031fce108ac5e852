// One linear layer with its bias and activation, a register tile at a time.
#include "layer.h"

#include <type_traits>

#include "per_target/arithmetic.h"
#include "per_target/quantize.h"
#include "simd.h"
#include "targets.h"

namespace diagcfm::simd {
namespace {

constexpr size_t kPanelOutputs = kPanelVectors * kLanes;

// What all the tiles of one panel share.
struct Panel {
  const PackedLayer& layer;
  const float* weights;
  size_t first_output;
  Matrix words, output;
  const RowGrids& grids;
};

// The stretch of the next panel that a tile brings into the cache while it works.
struct Lookahead {
  uintptr_t address, step;
};

// A tile keeps a column of sums for each vector of outputs. A panel of only one or two vectors fills the
// spare columns by dealing its words out among them, so that it is not bound by latency.
template <int kVectors>
struct Shape {
  static constexpr int kShares = kPanelVectors / kVectors;
  static constexpr int kColumns = kShares * kVectors;
};

template <class Kind, int kRows, int kVectors, int kFirstColumn, int kEndColumn>
DIAGCFM_INLINE void accumulate(const Panel& panel, size_t first_row, Lookahead ahead,
                               typename Kind::Words (&sums)[kRows][kPanelVectors]) {
  using Words = typename Kind::Words;
  const float* weights = panel.weights;
  const float* word = panel.words.row(first_row);
  const float* const end = word + panel.layer.words;
  const size_t stride = panel.words.stride;
  do {
    Words columns[kPanelVectors];
    DIAGCFM_UNROLL
    for (int column = kFirstColumn; column < kEndColumn; ++column) {
      columns[column] = load<Words>(weights + column * kLanes);
    }
    DIAGCFM_UNROLL
    for (int row = 0; row < kRows; ++row) {
      DIAGCFM_UNROLL
      for (int column = kFirstColumn; column < kEndColumn; ++column) {
        const Words inputs = Kind::spread(word + row * stride + column / kVectors);
        sums[row][column] = Kind::dot(sums[row][column], inputs, columns[column]);
      }
    }
    if constexpr (kRows > 3 && kVectors == kPanelVectors && kFirstColumn == 0) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead.address), 0, 2);
      __builtin_prefetch(reinterpret_cast<const void*>(ahead.address + ahead.step), 0, 2);
      ahead.address += 2 * ahead.step;
    }
    weights += Shape<kVectors>::kColumns * kLanes;
    word += Shape<kVectors>::kShares;
  } while (word < end);
}

DIAGCFM_INLINE Vector leaky_relu(Vector x, float slope) { return x > 0 ? x : x * slope; }

template <int kRows, int kVectors, class Function>
DIAGCFM_INLINE void store_tile(const Vector (&values)[kRows][kVectors], Matrix output, Function activation) {
  DIAGCFM_UNROLL
  for (int row = 0; row < kRows; ++row) {
    DIAGCFM_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      store(output.row(row) + vector * kLanes, activation(values[row][vector]));
    }
  }
}

template <class Kind, int kRows, int kVectors>
void compute_tile(const Panel& panel, size_t first_row, Lookahead ahead) {
  constexpr int kColumns = Shape<kVectors>::kColumns;
  constexpr int kAtOnce = (kRows + 1) * kColumns + 2 <= kRegisters ? kColumns : 2;
  typename Kind::Words sums[kRows][kPanelVectors];
  DIAGCFM_UNROLL
  for (size_t at = 0; at < kRows * kPanelVectors; ++at) {
    sums[at / kPanelVectors][at % kPanelVectors] = typename Kind::Words{};
  }
  accumulate<Kind, kRows, kVectors, 0, kAtOnce>(panel, first_row, ahead, sums);
  if constexpr (kAtOnce < kColumns)
    accumulate<Kind, kRows, kVectors, kAtOnce, kColumns>(panel, first_row, ahead, sums);

  const PackedLayer& layer = panel.layer;
  Vector values[kRows][kVectors];
  DIAGCFM_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    const size_t at = panel.first_output + vector * kLanes;
    DIAGCFM_UNROLL
    for (int row = 0; row < kRows; ++row) {
      auto sum = sums[row][vector];
      DIAGCFM_UNROLL
      for (int column = vector + kVectors; column < kColumns; column += kVectors) sum += sums[row][column];
      if constexpr (std::is_same_v<Kind, Float32>) {
        values[row][vector] = sum + load(layer.biases + at);
      } else {
        const Vector at_origin = load(layer.integer_sums + at) * panel.grids.origins[first_row + row];
        const Vector step = broadcast(panel.grids.steps[first_row + row]);
        const Vector unscaled = fma(__builtin_convertvector(sum, Vector), step, at_origin);
        values[row][vector] = fma(unscaled, load(layer.output_scales + at), load(layer.biases + at));
      }
    }
  }

  const Matrix output{panel.output.row(first_row) + panel.first_output, panel.output.stride};
  const float slope = layer.activation.slope;
  switch (layer.activation.kind) {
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

using TileKernel = void (*)(const Panel&, size_t, Lookahead);

template <class Kind, int kVectors>
constexpr TileKernel kTilesByRows[kTileRows] = {
    compute_tile<Kind, 1, kVectors>, compute_tile<Kind, 2, kVectors>, compute_tile<Kind, 3, kVectors>,
    compute_tile<Kind, 4, kVectors>, compute_tile<Kind, 5, kVectors>, compute_tile<Kind, 6, kVectors>};

template <class Kind>
constexpr const TileKernel* kTilesByVectors[kPanelVectors] = {kTilesByRows<Kind, 1>, kTilesByRows<Kind, 2>,
                                                              kTilesByRows<Kind, 3>, kTilesByRows<Kind, 4>};

template <class Kind>
void apply_in(const PackedLayer& layer, Matrix input, Matrix output, size_t rows, size_t first_panel,
              size_t end_panel, float* scratch) {
  RowGrids grids;
  Matrix words = input;
  if constexpr (!std::is_same_v<Kind, Float32>) {
    words = {scratch, row_stride(round_up(layer.inputs, 4 * kLanes) / Kind::kInputsPerWord)};
    quantize<Kind>(layer, input, rows, words, grids);
  }
  // Rows are shared evenly, as two tiles of 5 and 5 rows are faster than 6 and 4.
  const size_t tiles = ceil_div(rows, kTileRows), fewest_rows = rows / tiles, longer_tiles = rows % tiles;
  const size_t panel_bytes = layer.panel_floats * sizeof(float);
  const size_t step = kPanelOutputs * sizeof(float) / 2 / tiles;
  for (size_t index = first_panel; index < end_panel; ++index) {
    const Panel panel{layer, layer.weights + index * layer.panel_floats, index * kPanelOutputs, words, output,
                      grids};
    const TileKernel* kernels =
        kTilesByVectors<Kind>[min(layer.vectors - index * kPanelVectors, kPanelVectors) - 1];
    Lookahead ahead{reinterpret_cast<uintptr_t>(panel.weights) + panel_bytes, tiles > 1 ? step : 0};
    for (size_t tile = 0, row = 0; tile < tiles; ++tile) {
      const size_t tile_rows = fewest_rows + (tile < longer_tiles);
      kernels[tile_rows - 1](panel, row, ahead);
      row += tile_rows;
      ahead.address += 2 * step * layer.words;
    }
  }
}

template <bool kInt16, bool kInt8>
void apply(const PackedLayer& layer, Matrix input, Matrix output, size_t rows, size_t first_panel,
           size_t end_panel, float* scratch) {
  auto kernel = apply_in<Float32>;
  if constexpr (kInt16) kernel = layer.arithmetic == Arithmetic::int16 ? apply_in<Int16> : kernel;
  if constexpr (kInt8) kernel = layer.arithmetic == Arithmetic::int8 ? apply_in<Int8> : kernel;
  kernel(layer, input, output, rows, first_panel, end_panel, scratch);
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
    kLanes,        kHasInt8 ? Arithmetic::int8 : kHasInt16 ? Arithmetic::int16 : Arithmetic::float32,
    kHasInt16,     Int16::kLevels,
    Int8::kLevels, apply<kHasInt16, kHasInt8>,
    activate,
};

}  // namespace
}  // namespace diagcfm::simd

namespace diagcfm {
template <>
const LayerKernels& kernels_for<LayerKernels, DIAGCFM_TARGET>() {
  return simd::kKernels;
}
}  // namespace diagcfm
