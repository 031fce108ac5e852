#include "targets.h"

#include <stdexcept>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace diagcfm {
namespace {

constexpr const char* kNames[] = {"portable",    "avx2", "avx2_vnni", "avx512",
                                  "avx512_vnni", "zen5", "neon_dot"};

bool cpu_runs(Target target) {
  switch (target) {
    case portable:
      return true;
#if defined(__x86_64__)
    case avx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case avx2_vnni: {
      unsigned eax, ebx, ecx, edx;  // Only recent compilers have a name for this feature.
      return cpu_runs(avx2) && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & 1u << 4);
    }
    case avx512:
      return cpu_runs(avx2) && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    case avx512_vnni:
      return cpu_runs(avx512) && __builtin_cpu_supports("avx512vnni");
    case zen5: {
      constexpr unsigned kExtendedFamily = 0x1A - 0xF;
      unsigned eax, ebx, ecx, edx;
      return cpu_runs(avx512_vnni) && __builtin_cpu_is("amd") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
             (eax >> 20 & 0xFF) >= kExtendedFamily;
    }
#elif defined(__aarch64__) && defined(__linux__)
    case neon_dot:
      return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined(__aarch64__) && defined(__APPLE__)
    case neon_dot:
      return true;
#endif
    default:
      return false;
  }
}

}  // namespace

std::vector<std::string> available_targets() {
  std::vector<std::string> names;
  for (Target target : {DIAGCFM_TARGETS}) {
    if (cpu_runs(target)) names.insert(names.begin(), kNames[target]);
  }
  return names;
}

Target parse_target(const std::string& name) {
  for (Target target : {DIAGCFM_TARGETS}) {
    if (name == kNames[target] && cpu_runs(target)) return target;
  }
  throw std::invalid_argument("this CPU or build has no instruction set named '" + name + "'");
}

}  // namespace diagcfm
