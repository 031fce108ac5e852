// Independent float32 multiply-adds on registers alone: the yardstick for a kernel's share of the peak.
#include "simd.h"

using namespace diagcfm::simd;

// Returns how many it did.
extern "C" double multiply_add(size_t rounds) {
  constexpr int kChains = kRegisters - 4;  // More than any core's units times their latency.
  volatile float unknown = 0.5f;
  const Vector factor = broadcast(unknown);
  Vector sums[kChains];
  DIAGCFM_UNROLL
  for (Vector& sum : sums) sum = broadcast(unknown);
  for (size_t round = 0; round < rounds; ++round) {
    DIAGCFM_UNROLL
    for (Vector& sum : sums) sum = fma(factor, factor, sum);
  }
  DIAGCFM_UNROLL
  for (Vector sum : sums) {
    [[maybe_unused]] volatile Vector kept = sum;
  }
  return double(rounds) * kChains * kLanes;
}
