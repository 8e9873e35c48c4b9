#include "report/run/privacy_text.h"

#include <cmath>

#include "core/text.h"
#include "report/wording.h"

namespace medley::report {

std::string describe_noisy_scores(const std::string& predictor, const Named<Figure>& scores) {
  Names parts;
  for (const auto& [name, figure] : scores) {
    if (figure && name != "samples" && name != "noise") parts.push_back(fmt::format("{} {:.3g}", name, *figure));
  }
  return fmt::format("from sums with noise, the {} predictor has {} on about {} test samples, give or take {:.0f}",
                     predictor, parts.empty() ? "no score that stands out" : list_of(parts),
                     with_commas(std::llround(value_of(scores, "samples").value_or(0))),
                     value_of(scores, "noise").value_or(0));
}

}  // namespace medley::report
