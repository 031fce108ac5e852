// Copies a network's weights into the layout and arithmetic of one target's kernels.
#pragma once

#include <vector>

#include "buffer.h"
#include "layer.h"

namespace diagcfm {

// A view of a caller's layer.
struct LayerSource {
  size_t inputs, outputs;
  const float* weights;
  size_t output_stride, input_stride;
  const float* biases;  // Null for none.
  Activation activation;

  float weight(size_t output, size_t input) const {
    return weights[output * output_stride + input * input_stride];
  }
};

using NetworkSource = std::vector<LayerSource>;

// Throws std::invalid_argument unless the layers of each network fit together, and the networks' ends match.
void check_members(const std::vector<NetworkSource>& members);

// The narrowest arithmetic that layers may use, where the target has it and it is faster.
enum class Precision { float32, int16, int8 };

class PackedNetwork {
 public:
  PackedNetwork(const NetworkSource& source, const LayerKernels& kernels, Precision precision);

  const std::vector<PackedLayer>& layers() const { return layers_; }
  size_t bytes() const { return memory_.size() * sizeof(float); }

 private:
  std::vector<PackedLayer> layers_;
  Buffer memory_;
};

}  // namespace diagcfm
