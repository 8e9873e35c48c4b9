#include "kernels/isa.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cstdlib>

#include "core/text.h"
#include "medley/errors.h"

namespace medley::kernels {
namespace {

const std::vector<std::string>& names() {
  static const std::vector<std::string> all{"portable", "avx2", "avx512"};
  return all;
}

Isa choose() {
  const Isa best = best_isa();
  const char* wanted = std::getenv("MEDLEY_ISA");
  if (wanted == nullptr || *wanted == 0) return best;
  const auto found = std::ranges::find(names(), wanted);
  if (found == names().end()) throw InputError("MEDLEY_ISA cannot be \"{}\"; {}", wanted, suggest(wanted, names()));
  const auto isa = static_cast<Isa>(found - names().begin());
  if (isa > best) throw InputError("MEDLEY_ISA is {}, but the best that this CPU has is {}", wanted, name_of(best));
  if (isa < best) hwy::DisableTargets(HWY_AVX3_ZEN4 | HWY_AVX3 | (isa == Isa::kAvx2 ? 0 : HWY_AVX2));
  return isa;
}

}  // namespace

std::string_view name_of(Isa isa) { return names()[static_cast<size_t>(isa)]; }

Isa best_isa() {
  static const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  if ((targets & HWY_AVX3) != 0) return Isa::kAvx512;
  return (targets & HWY_AVX2) != 0 ? Isa::kAvx2 : Isa::kPortable;
}

Isa active_isa() {
  static const Isa isa = choose();
  return isa;
}

bool multiplies_bfloat16() { return active_isa() == Isa::kAvx512 && (hwy::SupportedTargets() & HWY_AVX3_ZEN4) != 0; }

}  // namespace medley::kernels
