// What the tests that every method inherits have in common.
#pragma once

#include "support/federation.h"

namespace medley {

inline Names operator+(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace medley

namespace medley::test {

/// Whether a method gets the slow tests, with several processes, in this run of the suite.
inline bool tested_thoroughly(const std::string& method) {
  return full_tests() || method == "fedre" || method == "rahfl" || method == "gldp" || method == "fedktl" ||
         method == "quilt" || method == "commons";
}

/// Mixed architectures where the method allows them, else one with batch norm. Not all clients are in every round.
inline Names suite_settings(const TinyFederation& federation, const std::string& method) {
  Names all{"method.name=" + method, "train.participation=0.75", "split.validation_fraction=0.1",
            "data.public=" + (federation.scratch() / "public").string(), "train.batch=10", "train.pretrain_epochs=1",
            "method.fedktl.generator=small", "method.fedktl.small_steps=10", "method.fedktl.server_epochs=5",
            "method.fedgen.server_steps=5", "method.fedgen.hidden=32", "method.fedtgp.server_epochs=10",
            "method.fedl2g-feat.warm_up=1", "method.fedl2g-logit.warm_up=1",
            // Among four classes its random guides outweigh the labels for longer than these runs last.
            "method.fedl2g-logit.weight=0.1"};
  const Names averaging{"fedavg", "fedprox", "apfl", "ditto"};
  if (std::ranges::count(averaging, method) > 0) all.emplace_back("model.group=resnet4");
  return all;
}

inline auto every_method() { return testing::ValuesIn(options::names_in(built_in_methods())); }

inline std::string name_of_method(const testing::TestParamInfo<std::string>& method) {
  std::string name = method.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace medley::test
