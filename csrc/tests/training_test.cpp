#include "training.h"

#include <cmath>
#include <deque>

#include "buffer.h"
#include "tests/check.h"

namespace diagcfm {

// A few steps on sizes that leave partial tiles must halve the error.
void test_training(Target target) {
  constexpr int kSizes[] = {3, 21, 18, 2}, kSteps = 40, kBatch = 19;
  std::deque<std::vector<float>> arrays;
  const auto zeros = [&](int rows, int columns) { return arrays.emplace_back(rows * columns).data(); };
  const auto identity = [&](int size) {
    float* matrix = zeros(size, size);
    for (int at = 0; at < size; ++at) matrix[at * size + at] = 1;
    return matrix;
  };
  std::vector<TrainedLayer> layers;
  for (int index = 0; index < 3; ++index) {
    const int rows = kSizes[index] + 1, columns = kSizes[index + 1];
    layers.push_back({rows, columns,
                      arrays.emplace_back(random_floats(rows * columns, 1 / std::sqrt(rows))).data(),
                      zeros(rows, columns), zeros(rows, columns), identity(rows), identity(columns),
                      zeros(rows, rows), zeros(columns, columns)});
  }
  const std::vector<float> inputs = random_floats(kSteps * kBatch * 3);
  std::vector<float> targets, errors(kSteps);
  for (size_t at = 0; at < inputs.size(); at += 3)
    targets.insert(targets.end(), {inputs[at] + inputs[at + 1], -inputs[at + 2]});
  std::vector<StepSettings> settings;
  for (int step = 1; step <= kSteps; ++step)
    settings.push_back({0.02f, 1, 1, std::max(0.3f, 1.0f / step), 1.0f / step, float(step % 2)});

  TrainingRun run{layers.data(), 3,      inputs.data(), targets.data(), settings.data(),
                  kSteps,        kBatch, nullptr,       errors.data()};
  const TrainingKernels& kernels = select_kernels<TrainingKernels>(target);
  const Buffer scratch(kernels.train(run));
  run.scratch = scratch.data();
  kernels.train(run);
  CHECK(errors.back() < errors.front() / 2);
}

}  // namespace diagcfm
