// Aligned memory for weights and activations.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "layer.h"

namespace diagcfm {

// Zeroed floats that start on a cache line.
class Buffer {
 public:
  Buffer() = default;

  explicit Buffer(size_t floats) : size_(floats) {
    constexpr size_t kCacheLine = 64, kHugePage = 2 << 20;
    // A huge page is contiguous, so weights that nearly fill the L2 cache do not collide in it.
    const size_t alignment = floats * sizeof(float) >= kHugePage / 4 ? kHugePage : kCacheLine;
    const size_t bytes = round_up(floats * sizeof(float) + 1, alignment);
    data_.reset(static_cast<float*>(std::aligned_alloc(alignment, bytes)));
    if (!data_) throw std::bad_alloc();
#if defined(MADV_HUGEPAGE)
    if (alignment == kHugePage) madvise(data_.get(), bytes, MADV_HUGEPAGE);
#endif
    std::memset(data_.get(), 0, floats * sizeof(float));
  }

  float* data() const { return data_.get(); }
  size_t size() const { return data_ ? size_ : 0; }

 private:
  struct Free {
    void operator()(float* data) const { std::free(data); }
  };
  std::unique_ptr<float, Free> data_;
  size_t size_ = 0;
};

}  // namespace diagcfm
