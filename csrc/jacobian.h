// An ensemble's mean and variance, with the derivatives of the mean, in float32.
#pragma once

#include <vector>

#include "packing.h"
#include "rows.h"
#include "schedule.h"
#include "targets.h"

namespace diagcfm {

// The Jacobian is a product of weight matrices with the activations' slopes between them. It is taken from
// the narrower end of the networks: one sweep for each output (reverse mode), or one for each input (forward
// mode).
class Jacobian {
 public:
  Jacobian(const std::vector<NetworkSource>& members, Target target);

  size_t inputs() const { return inputs_; }
  size_t outputs() const { return outputs_; }

  // `derivatives` is (rows, outputs, inputs).
  void evaluate(size_t rows, Columns x, Results results, float* derivatives, Caller& caller) const;

 private:
  struct Member {
    PackedNetwork linear;  // The layers without their activations.
    std::vector<Activation> activations;
    std::vector<float>
        seeds;  // (sweeps, seed_width): the first matrix of the product, over the member count.
    size_t seed_width;
    PackedNetwork product;  // The other matrices, in the order of a sweep.
  };
  class Pass;

  bool reverse() const { return outputs_ < inputs_; }
  size_t sweeps() const { return reverse() ? outputs_ : inputs_; }
  Member pack(const NetworkSource& source, size_t members) const;

  const LayerKernels& kernels_;
  size_t inputs_, outputs_, most_activations_ = 0;
  std::vector<Member> members_;
  Workload workload_;
};

}  // namespace diagcfm
