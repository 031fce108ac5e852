// A linear layer packed for one target, and the kernels that each target provides for it.
#pragma once

#include <cstddef>

namespace diagcfm {

enum class Arithmetic { float32, int16, int8 };

struct Activation {
  // Leaky ReLU covers ReLU (slope 0). Rough SiLU is for outputs that are about to be rounded to 8 bits.
  enum Kind { none, leaky_relu, silu, rough_silu } kind = none;
  float slope = 0;
};

// Outputs are computed a panel at a time. Four vectors hide the latency of a multiply-add even for one row.
constexpr size_t kPanelVectors = 4;
// Six rows of a panel fill 24 of 32 registers, and six rows of half a panel 12 of 16.
constexpr size_t kTileRows = 6;
// Rows that go through all layers and steps together: enough to hide fetching the weights from memory, and
// few enough that their activations stay in the L2 cache.
constexpr size_t kBlockRows = 8 * kTileRows;
constexpr size_t kMaxLanes = 16;

// The whole numbers that a row of inputs is rounded to.
struct Levels {
  int lowest, highest;
};

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t unit) { return ceil_div(value, unit) * unit; }

// Floats between rows of this width. Multiples of 1 KiB would crowd a tile's rows into few cache sets.
constexpr size_t row_stride(size_t width) {
  const size_t stride = round_up(width, kMaxLanes);
  return stride % 256 == 0 ? stride + kMaxLanes : stride;
}

// Rows of activations. Each is zero from its width up to a whole vector, and a panel's width of memory after
// the last row may be read.
struct Matrix {
  float* data;
  size_t stride;

  float* row(size_t index) const { return data + index * stride; }
  Matrix from_row(size_t index) const { return {row(index), stride}; }
};

// Weights lie panel by panel, each as [word][vector][lane]. A word is the 32 bits that hold one output's
// weights for 1, 2 or 4 consecutive inputs. All arrays are padded with zeros.
struct PackedLayer {
  Arithmetic arithmetic;
  Activation activation;
  size_t inputs, outputs;
  size_t words;         // For each output.
  size_t vectors;       // Of outputs.
  size_t panel_floats;  // From one panel to the next.
  const float* weights;
  const float* biases;
  // Integer arithmetic only: weight[output][input] = input_scales[input] * output_scales[output] * integer.
  const float* input_scales;
  const float* output_scales;
  const float* integer_sums;  // For each output.

  size_t panels() const { return ceil_div(vectors, kPanelVectors); }
  // The time for one row, in vector multiply-adds. An activation takes about 16.
  size_t cost() const { return vectors * (words + 16); }
};

struct LayerKernels {
  size_t lanes;
  Arithmetic narrowest;  // The narrowest arithmetic that is faster than float32 on this target.
  bool has_int16;
  Levels int16_levels, int8_levels;

  // Computes panels [first_panel, end_panel) for at most kBlockRows rows. Each output depends on its own row
  // alone and is summed in a fixed order. `scratch` is as large as `input`.
  void (*apply)(const PackedLayer& layer, Matrix input, Matrix output, size_t rows, size_t first_panel,
                size_t end_panel, float* scratch);

  // Applies the activation in place and stores its derivative. `count` is a multiple of kMaxLanes.
  void (*activate)(Activation activation, float* values, float* slopes, size_t count);
};

}  // namespace diagcfm
