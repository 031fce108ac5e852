// One or more networks with the same inputs and outputs: their values, and their rollouts as flows.
#pragma once

#include <vector>

#include "packing.h"
#include "rows.h"
#include "schedule.h"
#include "targets.h"

namespace diagcfm {

struct Solver {
  enum Method { euler, rk4 } method;
  size_t steps;
  bool reverse;  // From t = 1 to 0.
};

// Calls may come from several threads at once. They throw std::invalid_argument if the widths do not fit.
class Ensemble {
 public:
  Ensemble(const std::vector<NetworkSource>& members, Target target, Precision precision);

  size_t inputs() const { return members_[0].layers().front().inputs; }
  size_t outputs() const { return members_[0].layers().back().outputs; }

  // The moments of member([state, conditions, t]). A plain network has only the first columns.
  void evaluate(size_t rows, Columns state, Columns conditions, Columns t, Results results,
                Caller& caller) const;

  // The moments of the final states of ds/dt = member([s, conditions, t]).
  void integrate(size_t rows, Columns state, Columns conditions, Solver solver, Results results,
                 Caller& caller) const;

 private:
  const LayerKernels& kernels_;
  std::vector<PackedNetwork> members_;
  Workload workload_;
};

}  // namespace diagcfm
