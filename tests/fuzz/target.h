#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace medley::fuzz {

using Seeds = std::vector<std::string>;

/// Declaring one as a constant adds it to the fuzzer. `parse` must accept every seed. On other bytes it may throw a
/// medley::Error; any other exception, a sanitizer's report, a hang or a huge allocation is a finding.
struct Target {
  Target(const std::string& name, std::function<Seeds()> make_seeds, std::function<void(std::string_view)> reader);

  std::function<Seeds()> seeds;
  std::function<void(std::string_view)> parse;
};

}  // namespace medley::fuzz
