// Moves a block's rows between the caller's arrays and scratch matrices, and sums members' results.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "schedule.h"

namespace diagcfm {

// Some columns of the networks' input. With a stride of 0, all rows share the same values.
struct Columns {
  const float* data = nullptr;
  size_t width = 0, stride = 0;
};

// The caller's results, each (rows, outputs). The variance may be null.
struct Results {
  float* mean;
  float* variance;
};

// Fills `to` with the block's rows of the columns, side by side, and zeros after them.
inline void gather(const Block& block, std::initializer_list<Columns> sources, Matrix to) {
  std::fill_n(to.data, block.rows * to.stride, 0.0f);
  for (const Columns& source : sources) {
    for (size_t row = 0; row < block.rows && source.width > 0; ++row) {
      std::copy_n(source.data + (block.first_row + row) * source.stride, source.width, to.row(row));
    }
    to.data += source.width;
  }
}

// Welford's update of a mean and a sum of squares, which stays accurate when the members nearly agree.
// `share` is 1 over the members so far.
template <class Real>
void add_member(const Real* __restrict values, Real share, Real* __restrict mean, Real* __restrict squares,
                size_t count) {
  for (size_t at = 0; at < count; ++at) {
    const Real deviation = values[at] - mean[at];
    mean[at] += deviation * share;
    squares[at] += deviation * (values[at] - mean[at]);
  }
}

// The running mean and variance of a block's members.
class Moments {
 public:
  static constexpr size_t kMatrices = 2;

  Moments(Block& block, size_t members, size_t outputs, Results results)
      : block_(block),
        members_(members),
        outputs_(outputs),
        results_(results),
        mean_(block.take(outputs)),
        squares_(block.take(outputs)) {}

  // After the last member, the block's rows of the results are complete.
  void add(Matrix values) {
    if (members_ == 1) return write_alone(values);
    const size_t rows = block_.rows, width = round_up(outputs_, 4);
    if (++added_ == 1) {
      std::fill_n(mean_.data, rows * mean_.stride, 0.0f);
      std::fill_n(squares_.data, rows * squares_.stride, 0.0f);
    }
    const float share = 1.0f / added_;
    for (size_t row = 0; row < rows; ++row)
      add_member(values.row(row), share, mean_.row(row), squares_.row(row), width);
    if (added_ < members_) return;
    write(mean_, 1, results_.mean);
    if (results_.variance) write(squares_, 1.0f / (members_ - 1), results_.variance);
  }

 private:
  void write(Matrix from, float factor, float* to) const {
    to += block_.first_row * outputs_;
    for (size_t row = 0; row < block_.rows; ++row) {
      for (size_t at = 0; at < outputs_; ++at) *to++ = from.row(row)[at] * factor;
    }
  }

  void write_alone(Matrix values) const {
    write(values, 1, results_.mean);
    if (!results_.variance) return;
    const size_t first = block_.first_row * outputs_;
    for (size_t at = first; at < first + block_.rows * outputs_; ++at) {
      results_.variance[at] = results_.mean[at] - results_.mean[at];  // 0, or NaN for NaN.
    }
  }

  const Block& block_;
  const size_t members_, outputs_;
  const Results results_;
  const Matrix mean_, squares_;
  size_t added_ = 0;
};

}  // namespace diagcfm
