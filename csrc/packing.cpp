#include "packing.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <stdexcept>

#include "probes.h"

namespace diagcfm {
namespace {

// In smaller layers, preparing the inputs takes longer than the cheaper products save.
constexpr size_t kFewestIntegerInputs = 32, kFewestPairedInputs = 64, kFewestPairedOutputs = 64;

// A layer's weights, each divided by the size of all its input's weights. Multiplying the inputs by those
// sizes puts them in the units of their effect, so that one scale suits a whole row however the network was
// trained.
class Balanced {
 public:
  explicit Balanced(const LayerSource& source) : source_(source), sizes_(source.inputs), row_(source.inputs) {
    std::vector<double> squares(source.inputs);
    for (size_t output = 0; output < source.outputs; ++output) {
      for (size_t input = 0; input < source.inputs; ++input)
        squares[input] += std::pow(source.weight(output, input), 2);
    }
    for (size_t input = 0; input < source.inputs; ++input) {
      sizes_[input] =
          std::max<float>(std::sqrt(squares[input] / source.outputs), std::numeric_limits<float>::min());
    }
  }

  const std::vector<float>& input_sizes() const { return sizes_; }

  // Valid until the next call.
  const std::vector<float>& row(size_t output) {
    for (size_t input = 0; input < row_.size(); ++input)
      row_[input] = source_.weight(output, input) / sizes_[input];
    return row_;
  }

 private:
  const LayerSource& source_;
  std::vector<float> sizes_, row_;
};

double rms(const std::vector<float>& values) {
  double squares = 0;
  for (double value : values) squares += value * value;
  return std::sqrt(squares / values.size());
}

// The rounding of a paired sum grows with the row's largest input, even if this output ignores that input. So
// pruned or block-structured layers, where many weights are negligible, keep to plain sums.
bool is_dense(const LayerSource& source) {
  constexpr double kNegligible = 0.01, kMostNegligibleShare = 0.1;  // Of Gaussian weights, 0.8% are.
  Balanced balanced(source);
  size_t negligible = 0;
  for (size_t output = 0; output < source.outputs; ++output) {
    const std::vector<float>& row = balanced.row(output);
    const float limit = kNegligible * rms(row);
    for (float weight : row) negligible += std::abs(weight) <= limit;
  }
  return negligible <= kMostNegligibleShare * source.inputs * source.outputs;
}

Arithmetic choose_arithmetic(const LayerSource& source, bool first, const LayerKernels& kernels,
                             Precision precision) {
  if (precision != Precision::float32 && source.inputs >= kFewestIntegerInputs) {
    // The caller's own numbers, a flow's state among them, need more than 8 bits.
    if (precision == Precision::int8 && kernels.has_int8 && !first) return Arithmetic::int8;
    if (kernels.has_int16) return Arithmetic::int16;
  }
  const bool large = source.inputs >= kFewestPairedInputs && source.outputs >= kFewestPairedOutputs;
  return kernels.has_paired && large && is_dense(source) ? Arithmetic::paired : Arithmetic::float32;
}

size_t words_for(size_t inputs, Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::paired:
      return round_up(inputs, 3);
    case Arithmetic::int16:
      return ceil_div(inputs, 2);
    case Arithmetic::int8:
      return ceil_div(inputs, 4);
    default:
      return inputs;
  }
}

PackedLayer lay_out(const LayerSource& source, Arithmetic arithmetic, size_t lanes) {
  PackedLayer layer{};
  layer.arithmetic = arithmetic;
  layer.activation = source.activation;
  layer.inputs = source.inputs;
  layer.outputs = source.outputs;
  layer.words = words_for(source.inputs, arithmetic);
  layer.vectors = ceil_div(source.outputs, lanes);
  layer.strip_floats = row_stride(round_up(layer.words, kWordGroup) * lanes);
  return layer;
}

// Fills one layer's arrays, which lie one after another and each start on a cache line.
class Packer {
 public:
  static size_t floats(const PackedLayer& layer) {
    return layer.vectors * layer.strip_floats + 3 * row_stride(layer.outputs) +
           row_stride(layer.inputs + kOverread);
  }

  Packer(const LayerSource& source, PackedLayer& layer, const LayerKernels& kernels, float* memory)
      : source_(source), layer_(layer), kernels_(kernels) {
    layer.weights = weights_ = memory;
    layer.biases = biases_ = weights_ + layer.vectors * layer.strip_floats;
    layer.output_scales = output_scales_ = biases_ + row_stride(layer.outputs);
    layer.weight_sums = weight_sums_ = output_scales_ + row_stride(layer.outputs);
    layer.input_scales = input_scales_ = weight_sums_ + row_stride(layer.outputs);
  }

  // The probes, at this layer's inputs, are needed for int8 only.
  void pack(const std::optional<Probes>& probes) {
    if (source_.biases) std::copy_n(source_.biases, source_.outputs, biases_);
    switch (layer_.arithmetic) {
      case Arithmetic::float32:
        return pack_plain();
      case Arithmetic::paired:
        return pack_paired();
      case Arithmetic::int16:
        return pack_integers<int16_t>(kernels_.int16_levels, std::nullopt);
      case Arithmetic::int8:
        return pack_integers<int8_t>(kernels_.int8_levels, probes);
    }
  }

 private:
  void pack_plain() {
    std::vector<float> words(layer_.words);
    for (size_t output = 0; output < source_.outputs; ++output) {
      for (size_t input = 0; input < source_.inputs; ++input) words[input] = source_.weight(output, input);
      scatter(output, words);
    }
  }

  void pack_paired() {
    Balanced balanced(source_);
    const size_t inputs = source_.inputs, lanes = kernels_.lanes;
    std::vector<size_t> word_of(inputs);
    std::vector<float> signs(inputs), words(layer_.words);
    for (size_t input = 0; input < inputs; ++input) {
      const size_t chunk = input - input % (3 * lanes), third = third_of_chunk(inputs, chunk, lanes);
      const size_t part = (input - chunk) / third, triple = (input - chunk) % third;
      word_of[input] = chunk + 3 * triple + part;
      // Negating every other x with its weights makes the products x y cancel, even if all inputs are
      // positive.
      signs[input] = part == 0 && triple % 2 ? -1 : 1;
      input_scales_[chunk + part * lanes + triple] = signs[input] * balanced.input_sizes()[input];
    }
    for (size_t output = 0; output < source_.outputs; ++output) {
      const std::vector<float>& row = balanced.row(output);
      const float scale = output_scales_[output] = rms(row);
      if (scale == 0) continue;
      for (size_t input = 0; input < inputs; ++input)
        words[word_of[input]] = signs[input] * row[input] / scale;
      double products = 0;
      for (size_t word = 0; word < words.size(); word += 3) products += double(words[word]) * words[word + 1];
      weight_sums_[output] = products;
      scatter(output, words);
    }
  }

  template <class Integer>
  void pack_integers(Levels levels, std::optional<Probes> probes) {
    constexpr float kLargest = std::numeric_limits<Integer>::max();
    // The magnitudes of one output's integers may add up to this before its sum could overflow.
    const double budget = std::numeric_limits<int32_t>::max() / std::max(-levels.lowest, levels.highest);
    Balanced balanced(source_);
    std::copy_n(balanced.input_sizes().data(), source_.inputs, input_scales_);
    if (probes) probes = probes->scaled(balanced.input_sizes());
    std::vector<Integer> integers(layer_.words * sizeof(float) / sizeof(Integer));
    for (size_t output = 0; output < source_.outputs; ++output) {
      std::vector<float> row = balanced.row(output);
      double largest = 0, total = 0, sum = 0;
      for (double weight : row) {
        largest = std::max(largest, std::abs(weight));
        total += std::abs(weight);
      }
      if (largest == 0) continue;
      // Half of the budget is left for rounding, which adds at most 1.5 to each magnitude.
      const double scale = std::max(largest / kLargest, 2 * total / budget);
      for (float& weight : row) weight /= scale;
      if (probes) probes->round(row, kLargest);
      for (size_t input = 0; input < row.size(); ++input) sum += integers[input] = std::rint(row[input]);
      output_scales_[output] = scale;
      weight_sums_[output] = sum;
      scatter(output, integers);
    }
  }

  // Stores one output's words in their lane of their strip.
  template <class Number>
  void scatter(size_t output, const std::vector<Number>& numbers) {
    const size_t lanes = kernels_.lanes;
    float* lane = weights_ + output / lanes * layer_.strip_floats + output % lanes;
    for (size_t word = 0; word < layer_.words; ++word) {
      std::memcpy(lane + word * lanes, &numbers[word * sizeof(float) / sizeof(Number)], sizeof(float));
    }
  }

  const LayerSource& source_;
  const PackedLayer& layer_;
  const LayerKernels& kernels_;
  float *weights_, *biases_, *output_scales_, *weight_sums_, *input_scales_;
};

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
  for (const LayerSource& layer : source) {
    const Arithmetic arithmetic = choose_arithmetic(layer, layers_.empty(), kernels, precision);
    if (arithmetic == Arithmetic::int8 && layers_.back().activation.kind == Activation::silu) {
      layers_.back().activation.kind = Activation::rough_silu;
    }
    floats += Packer::floats(layers_.emplace_back(lay_out(layer, arithmetic, kernels.lanes)));
  }
  memory_ = Buffer(floats);
  float* memory = memory_.data();
  std::optional<Probes> probes;
  if (precision == Precision::int8 && kernels.has_int8) probes.emplace(source.front().inputs);
  for (size_t index = 0; index < source.size(); ++index) {
    Packer(source[index], layers_[index], kernels, memory).pack(probes);
    if (probes) probes->pass(source[index]);
    memory += Packer::floats(layers_[index]);
  }
}

}  // namespace diagcfm
