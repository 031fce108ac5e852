// Shares one call among threads: by blocks of rows, or for few rows by the outputs of each layer.
#pragma once

#include <functional>

#include "layer.h"
#include "packing.h"

namespace diagcfm {

// The program that made the call. Both questions are asked on the calling thread only.
class Caller {
 public:
  virtual size_t thread_count() = 0;          // Not asked for a call too small to share.
  virtual bool wants_to_stop() noexcept = 0;  // Asked about ten times a second.

 protected:
  ~Caller() = default;
};

// What the scheduler needs to know of the networks that each row passes through.
struct Workload {
  size_t cost = 0;          // Of one row through all of them, as PackedLayer::cost counts.
  size_t weight_bytes = 0;  // Of all of them.
  size_t largest_layer_cost = 0;
  size_t widest = 0;

  void add(const PackedNetwork& network, size_t times = 1);
};

class Call;

// One thread's view of a call, for one block of rows.
class Block {
 public:
  Block(Call& call, size_t thread, size_t first_row, size_t rows);

  const size_t first_row, rows;

  // The next of the call's scratch matrices, with arbitrary contents. The width is at most the workload's
  // widest.
  Matrix take(size_t width);

  void apply(const PackedLayer& layer, Matrix input, Matrix output);

  // Whether the caller has asked to stop, after which the results no longer matter.
  bool stopped() const;

 private:
  Call& call_;
  const size_t thread_;
  float* scratch_;
};

// Calls `compute`, which may take `matrices` scratch matrices and must not throw, on blocks that cover the
// rows. Each row passes through the workload `passes` times. The results do not depend on how the rows are
// shared.
void for_each_block(const LayerKernels& kernels, const Workload& workload, size_t rows, size_t passes,
                    size_t matrices, Caller& caller, const std::function<void(Block&)>& compute);

}  // namespace diagcfm
