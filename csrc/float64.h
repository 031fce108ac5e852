// Layers in float64, behind the interface of the float32 ones, so that packing and scheduling are shared.
#pragma once

#include "layer.h"

namespace diagcfm {

// Weights stay in float32, which is how they were trained, and are widened as they are loaded: the results
// are the same and the cache holds twice as many. Each Matrix holds doubles, but strides and counts are in
// floats.
struct Float64Kernels : LayerKernels {};

}  // namespace diagcfm
