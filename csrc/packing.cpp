#include "packing.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>

namespace diagcfm {
namespace {

// With fewer inputs, rounding them takes longer than narrow products save.
constexpr size_t kFewestIntegerInputs = 32;

Arithmetic choose_arithmetic(const NetworkSource& source, size_t index, const LayerKernels& kernels) {
  if (source[index].inputs < kFewestIntegerInputs) return Arithmetic::float32;
  // The caller's own numbers, a flow's state among them, need more than 8 bits.
  if (index == 0) return kernels.has_int16 ? Arithmetic::int16 : Arithmetic::float32;
  return kernels.narrowest;
}

PackedLayer lay_out(const LayerSource& source, Arithmetic arithmetic, size_t lanes) {
  PackedLayer layer{};
  layer.arithmetic = arithmetic;
  layer.activation = source.activation;
  layer.inputs = source.inputs;
  layer.outputs = source.outputs;
  layer.words = ceil_div(source.inputs, arithmetic == Arithmetic::int8    ? 4
                                        : arithmetic == Arithmetic::int16 ? 2
                                                                          : 1);
  layer.vectors = ceil_div(source.outputs, lanes);
  // A narrow panel reads up to kPanelVectors words at once.
  layer.panel_floats = round_up(layer.words, kPanelVectors) * kPanelVectors * lanes;
  return layer;
}

// The sizes of a layer's arrays in floats, each a whole number of cache lines.
struct Extents {
  size_t weights, per_output, per_input;

  explicit Extents(const PackedLayer& layer)
      : weights(layer.panel_floats / kPanelVectors * layer.vectors),
        per_output(round_up(layer.outputs, kMaxLanes)),
        per_input(round_up(layer.inputs, kPanelVectors * kMaxLanes)) {}

  size_t total() const { return weights + 3 * per_output + per_input; }
};

// Stores one output's weights in their lane of their panel.
template <class Number>
void scatter(const PackedLayer& layer, size_t lanes, size_t output, const std::vector<Number>& row,
             float* weights) {
  constexpr size_t kPerWord = sizeof(float) / sizeof(Number);
  const size_t panel = output / (kPanelVectors * lanes);
  const size_t width = std::min(layer.vectors - panel * kPanelVectors, kPanelVectors) * lanes;
  float* lane = weights + panel * layer.panel_floats + output % (kPanelVectors * lanes);
  for (size_t word = 0; word < layer.words; ++word) {
    std::memcpy(lane + word * width, &row[word * kPerWord], sizeof(float));
  }
}

void pack_floats(const LayerSource& source, const PackedLayer& layer, size_t lanes, float* weights) {
  std::vector<float> row(source.inputs);
  for (size_t output = 0; output < source.outputs; ++output) {
    for (size_t input = 0; input < source.inputs; ++input) row[input] = source.weight(output, input);
    scatter(layer, lanes, output, row, weights);
  }
}

// Scaling each input by the size of its weights puts all inputs in the units of their effect, so one grid
// suits them however the network has scaled them.
void measure_inputs(const LayerSource& source, float* input_scales) {
  std::vector<double> squares(source.inputs);
  for (size_t output = 0; output < source.outputs; ++output) {
    for (size_t input = 0; input < source.inputs; ++input)
      squares[input] += std::pow(source.weight(output, input), 2);
  }
  for (size_t input = 0; input < source.inputs; ++input)
    input_scales[input] = std::sqrt(squares[input] / source.outputs);
}

template <class Integer>
void pack_integers(const LayerSource& source, const PackedLayer& layer, size_t lanes, Levels levels,
                   float* weights, float* output_scales, float* integer_sums) {
  // The magnitudes of one output's integers may add up to this before its sum could overflow.
  const double budget = std::numeric_limits<int32_t>::max() / std::max(-levels.lowest, levels.highest);
  std::vector<double> scaled(source.inputs);
  std::vector<Integer> row(layer.words * sizeof(float) / sizeof(Integer));
  for (size_t output = 0; output < source.outputs; ++output) {
    double largest = 0, total = 0;
    for (size_t input = 0; input < source.inputs; ++input) {
      const double input_scale = layer.input_scales[input];
      scaled[input] = input_scale > 0 ? source.weight(output, input) / input_scale : 0;
      largest = std::max(largest, std::abs(scaled[input]));
      total += std::abs(scaled[input]);
    }
    if (largest == 0) continue;
    // Rounding at most doubles a magnitude.
    const double scale = std::max(largest / std::numeric_limits<Integer>::max(), 2 * total / budget);
    double sum = 0;
    for (size_t input = 0; input < source.inputs; ++input)
      sum += row[input] = std::lrint(scaled[input] / scale);
    output_scales[output] = scale;
    integer_sums[output] = sum;
    scatter(layer, lanes, output, row, weights);
  }
}

void pack(const LayerSource& source, const LayerKernels& kernels, PackedLayer& layer, float* memory) {
  const Extents extents(layer);
  float* biases = memory + extents.weights;
  float* output_scales = biases + extents.per_output;
  float* integer_sums = output_scales + extents.per_output;
  float* input_scales = integer_sums + extents.per_output;
  layer.weights = memory;
  layer.biases = biases;
  layer.output_scales = output_scales;
  layer.integer_sums = integer_sums;
  layer.input_scales = input_scales;

  if (source.biases) std::copy_n(source.biases, source.outputs, biases);
  if (layer.arithmetic == Arithmetic::float32) return pack_floats(source, layer, kernels.lanes, memory);
  measure_inputs(source, input_scales);
  if (layer.arithmetic == Arithmetic::int16) {
    pack_integers<int16_t>(source, layer, kernels.lanes, kernels.int16_levels, memory, output_scales,
                           integer_sums);
  } else {
    pack_integers<int8_t>(source, layer, kernels.lanes, kernels.int8_levels, memory, output_scales,
                          integer_sums);
  }
}

}  // namespace

void check_members(const std::vector<NetworkSource>& members) {
  if (members.empty()) throw std::invalid_argument("an ensemble needs a member");
  for (const NetworkSource& member : members) {
    if (member.empty()) throw std::invalid_argument("a network needs a layer");
    size_t width = members[0][0].inputs;
    for (const LayerSource& layer : member) {
      if (layer.inputs != width || layer.inputs == 0 || layer.outputs == 0) {
        throw std::invalid_argument("a layer does not fit its input");
      }
      width = layer.outputs;
    }
    if (width != members[0].back().outputs)
      throw std::invalid_argument("the members differ in their outputs");
  }
}

PackedNetwork::PackedNetwork(const NetworkSource& source, const LayerKernels& kernels, Precision precision) {
  size_t floats = 0;
  for (size_t index = 0; index < source.size(); ++index) {
    const Arithmetic arithmetic =
        precision == Precision::fast ? choose_arithmetic(source, index, kernels) : Arithmetic::float32;
    if (arithmetic == Arithmetic::int8 && layers_.back().activation.kind == Activation::silu) {
      layers_.back().activation.kind = Activation::rough_silu;
    }
    layers_.push_back(lay_out(source[index], arithmetic, kernels.lanes));
    floats += Extents(layers_.back()).total();
  }
  memory_ = Buffer(floats);
  float* memory = memory_.data();
  for (size_t index = 0; index < source.size(); ++index) {
    pack(source[index], kernels, layers_[index], memory);
    memory += Extents(layers_[index]).total();
  }
}

}  // namespace diagcfm
