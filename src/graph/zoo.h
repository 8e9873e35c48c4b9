#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace medley {

/// How an extractor's output is brought to the width that all clients share.
enum class Mapping : uint8_t { kAverage, kMaximum, kLinear };

/// What every network of one federation has in common.
struct Task {
  Shape input;
  int64_t classes;
  int64_t features = 512;  ///< 0 leaves each extractor its own width.
  Mapping mapping = Mapping::kAverage;
  int64_t hidden = 0;  ///< The width of a hidden layer in the head, if any.
};

struct Architecture {
  std::string name;
  std::string summary;
  std::function<void(Graph&)> add_extractor;  ///< Adds layers up to a flat vector of any width.
};

/// Architectures that are dealt to clients in turn.
struct Group {
  std::string name;
  std::vector<std::string> members;
};

const std::vector<Architecture>& architectures();
const std::vector<Group>& groups();

/// An architecture's extractor, then the mapping, then the head. Throws InputError if it does not fit the input.
Graph build_network(const std::string& architecture, const Task& task);

}  // namespace medley
