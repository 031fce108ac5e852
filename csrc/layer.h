// A linear layer packed for one target, and the kernels that each target provides for it.
#pragma once

#include <cstddef>

namespace diagcfm {

// `paired` is float32 with a third fewer multiplications; per_target/paired.h explains it.
enum class Arithmetic { float32, paired, int16, int8 };

struct Activation {
  // Leaky ReLU covers ReLU (slope 0). Rough SiLU is for outputs that are about to be rounded to 8 bits.
  enum Kind { none, leaky_relu, silu, rough_silu } kind = none;
  float slope = 0;
};

// Rows that go through all layers and steps together: enough to hide fetching the weights from memory, and
// few enough that their activations stay in the L2 cache.
constexpr size_t kBlockRows = 48;
constexpr size_t kMaxLanes = 16;
// Kernels may read this many floats past the end of a row, and ignore them.
constexpr size_t kOverread = 4 * kMaxLanes;
// Kernels may read an output's words in groups of this many.
constexpr size_t kWordGroup = 4;

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t unit) { return ceil_div(value, unit) * unit; }

// Floats between rows of this width. Multiples of 1 KiB would crowd a tile's rows into few cache sets.
constexpr size_t row_stride(size_t width) {
  const size_t stride = round_up(width, kMaxLanes);
  return stride % 256 == 0 ? stride + kMaxLanes : stride;
}

// Paired arithmetic cuts the inputs into chunks of three vectors, and each chunk into equal thirds: the last
// chunk's are shorter. Triple i of a chunk is input i of each third.
constexpr size_t third_of_chunk(size_t inputs, size_t first_input, size_t lanes) {
  return inputs - first_input < 3 * lanes ? ceil_div(inputs - first_input, 3) : lanes;
}

// Rows of activations, each zero from its width up to a whole vector.
struct Matrix {
  float* data;
  size_t stride;

  float* row(size_t index) const { return data + index * stride; }
  Matrix from_row(size_t index) const { return {row(index), stride}; }
};

// Each vector of outputs has a strip of weights, [word][lane]. A word is the 32 bits that hold one output's
// weights for 1, 2 or 4 inputs. All arrays are padded with zeros.
struct PackedLayer {
  Arithmetic arithmetic;
  Activation activation;
  size_t inputs, outputs;
  size_t words;         // For each output.
  size_t vectors;       // Of outputs.
  size_t strip_floats;  // From one strip to the next.
  const float* weights;
  const float* biases;
  // All but float32 arithmetic hold weight[output][input] / (input_scales[input] * output_scales[output]).
  const float* input_scales;
  const float* output_scales;
  const float* weight_sums;  // For each output: of its integers, or of the products within its pairs.

  // The time for one row, in vector multiply-adds. An activation takes about 16.
  size_t cost() const { return vectors * (words + 16); }
};

// The whole numbers that a row of inputs is rounded to.
struct Levels {
  int lowest, highest;
};

struct LayerKernels {
  size_t lanes;
  bool has_paired, has_int16, has_int8;
  Levels int16_levels, int8_levels;

  // Computes the output vectors [first, end) for at most kBlockRows rows. Each output depends on its own row
  // alone, and is summed in an order that only the layer decides. `scratch` holds `rows` rows that are
  // kOverread wider than the input.
  void (*apply)(const PackedLayer& layer, Matrix input, Matrix output, size_t rows, size_t first, size_t end,
                float* scratch);

  // Applies the activation in place and stores its derivative. `count` is a multiple of kMaxLanes.
  void (*activate)(Activation activation, float* values, float* slopes, size_t count);
};

}  // namespace diagcfm
