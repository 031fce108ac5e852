// The instruction sets that kernels are compiled for, and the choice among them at run time.
#pragma once

#include <string>
#include <vector>

namespace diagcfm {

enum Target { portable, avx2, avx2_vnni, avx512, avx512_vnni, zen5, neon_dot };

// The names of the targets that were built and that this CPU can run, fastest first.
std::vector<std::string> available_targets();

// Throws std::invalid_argument unless the name is one of available_targets().
Target parse_target(const std::string& name);

// A source in per_target/ publishes a table of function pointers by specialising this for DIAGCFM_TARGET.
template <class Table, Target target>
const Table& kernels_for();

template <class Table, Target... built>
const Table& select_among(Target target) {
  const Table* table = nullptr;
  ((table = target == built ? &kernels_for<Table, built>() : table), ...);
  return *table;
}

// The table of a target that parse_target returned.
template <class Table>
const Table& select_kernels(Target target) {
  return select_among<Table, DIAGCFM_TARGETS>(target);
}

}  // namespace diagcfm
