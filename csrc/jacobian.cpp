#include "jacobian.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace diagcfm {

// Takes one block through the members.
class Jacobian::Pass {
 public:
  static size_t matrices(const Jacobian& owner) { return 3 + owner.most_activations_; }

  Pass(const Jacobian& owner, Block& block, Columns x)
      : owner_(owner),
        block_(block),
        input_(block.take(owner.inputs_)),
        hidden_{block.take(owner.workload_.widest).data, block.take(owner.workload_.widest).data},
        slopes_floats_(hidden_[1] - hidden_[0]) {
    gather(block, {x}, input_);
    for (size_t index = 0; index < owner.most_activations_; ++index) block.take(owner.workload_.widest);
  }

  // The member's outputs, valid until the next call. Keeps the slopes for its sweeps.
  Matrix forward(const Member& member) const {
    Matrix values = input_;
    for (size_t index = 0; index < member.linear.layers().size(); ++index) {
      values = apply(member.linear.layers()[index], values);
      if (index == member.activations.size()) break;
      owner_.kernels_.activate(member.activations[index], values.data, slopes(index),
                               block_.rows * values.stride);
    }
    return values;
  }

  // One row (reverse mode) or column (forward mode) of the member's share of each row's Jacobian.
  Matrix sweep(const Member& member, size_t seed) const {
    Matrix values{hidden_[0], row_stride(member.seed_width)};
    gather(block_, {{&member.seeds[seed * member.seed_width], member.seed_width, 0}}, values);
    const size_t count = member.activations.size();
    for (size_t index = 0; index < count; ++index) {
      const float* slope = slopes(owner_.reverse() ? count - 1 - index : index);
      for (size_t at = 0, end = block_.rows * values.stride; at < end; ++at) values.data[at] *= slope[at];
      values = apply(member.product.layers()[index], values);
    }
    return values;
  }

 private:
  // The matrices for the slopes were taken right after the hidden ones, and are as large.
  float* slopes(size_t index) const { return hidden_[1] + (index + 1) * slopes_floats_; }

  Matrix apply(const PackedLayer& layer, Matrix input) const {
    const Matrix output{hidden_[input.data == hidden_[0]], row_stride(layer.outputs)};
    block_.apply(layer, input, output);
    return output;
  }

  const Jacobian& owner_;
  Block& block_;
  const Matrix input_;
  float* const hidden_[2];
  const size_t slopes_floats_;
};

Jacobian::Jacobian(const std::vector<NetworkSource>& members, Target target)
    : kernels_(select_kernels<LayerKernels>(target)) {
  check_members(members);
  inputs_ = members[0].front().inputs;
  outputs_ = members[0].back().outputs;
  for (const NetworkSource& source : members) {
    const Member& member = members_.emplace_back(pack(source, members.size()));
    workload_.add(member.linear);
    workload_.add(member.product, sweeps());
    most_activations_ = std::max(most_activations_, member.activations.size());
  }
}

Jacobian::Member Jacobian::pack(const NetworkSource& source, size_t members) const {
  NetworkSource linear = source;
  std::vector<Activation> activations;
  for (LayerSource& layer : linear) activations.push_back(std::exchange(layer.activation, {}));
  activations.pop_back();

  NetworkSource product = linear;
  if (reverse()) std::reverse(product.begin(), product.end());
  for (LayerSource& layer : product) {
    layer.biases = nullptr;
    if (!reverse()) continue;
    std::swap(layer.inputs, layer.outputs);
    std::swap(layer.input_stride, layer.output_stride);
  }
  const LayerSource first = product.front();
  product.erase(product.begin());
  std::vector<float> seeds;
  for (size_t input = 0; input < first.inputs; ++input) {
    for (size_t output = 0; output < first.outputs; ++output)
      seeds.push_back(first.weight(output, input) / members);
  }
  return {PackedNetwork(linear, kernels_, Precision::float32), std::move(activations), std::move(seeds),
          first.outputs, PackedNetwork(product, kernels_, Precision::float32)};
}

void Jacobian::evaluate(size_t rows, Columns x, Results results, float* derivatives, Caller& caller) const {
  if (x.width != inputs_) throw std::invalid_argument("wrong number of inputs");
  const size_t entries = outputs_ * inputs_, length = entries / sweeps();
  const size_t sweep_stride = reverse() ? inputs_ : 1, entry_stride = reverse() ? 1 : inputs_;
  const auto compute = [&](Block& block) {
    const Pass pass(*this, block, x);
    Moments moments(block, members_.size(), outputs_, results);
    float* const sums = derivatives + block.first_row * entries;
    std::fill_n(sums, block.rows * entries, 0.0f);
    for (const Member& member : members_) {
      moments.add(pass.forward(member));
      for (size_t seed = 0; seed < sweeps() && !block.stopped(); ++seed) {
        const Matrix line = pass.sweep(member, seed);
        for (size_t row = 0; row < block.rows; ++row) {
          float* sum = sums + row * entries + seed * sweep_stride;
          for (size_t at = 0; at < length; ++at) sum[at * entry_stride] += line.row(row)[at];
        }
      }
    }
  };
  for_each_block(kernels_, workload_, rows, 1, Pass::matrices(*this) + Moments::kMatrices, caller,
                 std::cref(compute));
}

}  // namespace diagcfm
