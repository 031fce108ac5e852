#include "ensemble.h"

#include <stdexcept>
#include <utility>

namespace diagcfm {
namespace {

// Takes a block through a network's layers.
class ForwardPass {
 public:
  static constexpr size_t kMatrices = 2;

  ForwardPass(Block& block, size_t widest)
      : block_(block), hidden_{block.take(widest).data, block.take(widest).data} {}

  void operator()(const PackedNetwork& network, Matrix input, Matrix output) const {
    const auto& layers = network.layers();
    for (size_t index = 0; index + 1 < layers.size(); ++index) {
      const Matrix next{hidden_[index % 2], row_stride(layers[index].outputs)};
      block_.apply(layers[index], std::exchange(input, next), next);
    }
    block_.apply(layers.back(), input, output);
  }

 private:
  Block& block_;
  float* const hidden_[2];
};

// Takes a block through a flow's steps. States and velocities are laid out as whole input rows. The velocity
// of the columns after the state is zero, so a step is one flat loop and leaves the conditions as they are.
class Rollout {
 public:
  static constexpr size_t kMatrices = 4 + ForwardPass::kMatrices;

  Rollout(Block& block, size_t inputs, size_t widest)
      : block_(block),
        forward_(block, widest),
        time_column_(inputs - 1),
        state_(block.take(inputs)),
        velocity_(block.take(inputs)),
        stage_(block.take(inputs)),
        increment_(block.take(inputs)),
        floats_(block.rows * state_.stride) {}

  Matrix operator()(const PackedNetwork& network, Columns state, Columns conditions, Solver solver) const {
    gather(block_, {state, conditions}, state_);
    std::fill_n(velocity_.data, floats_, 0.0f);
    const double start = solver.reverse ? 1 : 0, h = (solver.reverse ? -1.0 : 1.0) / solver.steps;
    for (size_t step = 0; step < solver.steps && !block_.stopped(); ++step) {
      (solver.method == Solver::euler ? euler_step(network, start + step * h, h)
                                      : rk4_step(network, start + step * h, h));
    }
    return state_;
  }

 private:
  void euler_step(const PackedNetwork& network, double t, double h) const {
    evaluate(network, state_, t);
    add(state_, h, velocity_, state_);
  }

  void rk4_step(const PackedNetwork& network, double t, double h) const {
    evaluate(network, state_, t);
    std::copy_n(velocity_.data, floats_, increment_.data);
    for (const auto& [advance, weight] : {std::pair{h / 2, 2}, {h / 2, 2}, {h, 1}}) {
      add(state_, advance, velocity_, stage_);
      evaluate(network, stage_, t + advance);
      add(increment_, weight, velocity_, increment_);
    }
    add(state_, h / 6, increment_, state_);
  }

  void evaluate(const PackedNetwork& network, Matrix input, double t) const {
    for (size_t row = 0; row < block_.rows; ++row) input.row(row)[time_column_] = t;
    forward_(network, input, velocity_);
  }

  void add(Matrix base, float factor, Matrix change, Matrix sum) const {
    for (size_t at = 0; at < floats_; ++at) sum.data[at] = base.data[at] + factor * change.data[at];
  }

  Block& block_;
  const ForwardPass forward_;
  const size_t time_column_;
  const Matrix state_, velocity_, stage_, increment_;
  const size_t floats_;
};

}  // namespace

Ensemble::Ensemble(const std::vector<NetworkSource>& members, Target target, Precision precision)
    : kernels_(select_kernels<LayerKernels>(target)) {
  check_members(members);
  for (const NetworkSource& member : members)
    workload_.add(members_.emplace_back(member, kernels_, precision));
}

void Ensemble::evaluate(size_t rows, Columns state, Columns conditions, Columns t, Results results,
                        Caller& caller) const {
  if (state.width + conditions.width + t.width != inputs())
    throw std::invalid_argument("wrong number of inputs");
  const auto compute = [&](Block& block) {
    const ForwardPass forward(block, workload_.widest);
    Moments moments(block, members_.size(), outputs(), results);
    const Matrix input = block.take(inputs()), output = block.take(outputs());
    gather(block, {state, conditions, t}, input);
    for (const PackedNetwork& member : members_) {
      forward(member, input, output);
      moments.add(output);
    }
  };
  constexpr size_t kMatrices = ForwardPass::kMatrices + Moments::kMatrices + 2;
  for_each_block(kernels_, workload_, rows, 1, kMatrices, caller, std::cref(compute));
}

void Ensemble::integrate(size_t rows, Columns state, Columns conditions, Solver solver, Results results,
                         Caller& caller) const {
  if (state.width != outputs() || state.width + conditions.width + 1 != inputs() || solver.steps == 0) {
    throw std::invalid_argument(
        "a rollout needs steps, and networks from [state, conditions, t] to the state");
  }
  const auto compute = [&](Block& block) {
    const Rollout rollout(block, inputs(), workload_.widest);
    Moments moments(block, members_.size(), outputs(), results);
    for (const PackedNetwork& member : members_) moments.add(rollout(member, state, conditions, solver));
  };
  const size_t passes = solver.steps * (solver.method == Solver::rk4 ? 4 : 1);
  for_each_block(kernels_, workload_, rows, passes, Rollout::kMatrices + Moments::kMatrices, caller,
                 std::cref(compute));
}

}  // namespace diagcfm
