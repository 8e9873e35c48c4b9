#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace medley::report {

/// Pairs of a class and its number of training samples.
using ClassCounts = std::vector<std::pair<int64_t, int64_t>>;

/// A run's classes and clients. Those without a name go by their number.
struct Roster {
  struct Member {
    std::string name;
    std::string model;
    ClassCounts class_counts;  ///< Empty for a real site, which keeps them to itself.
  };

  int64_t classes = 0;
  std::vector<std::string> class_names;
  std::vector<Member> members;

  std::string class_name(int64_t label) const {
    return label >= 0 && label < std::ssize(class_names) ? class_names[label] : std::to_string(label);
  }
  std::string client_name(int64_t id) const {
    return id >= 0 && id < std::ssize(members) && !members[id].name.empty() ? members[id].name : std::to_string(id);
  }
  /// The name as it reads without a heading: "Basel", or "client 3".
  std::string client_label(int64_t id) const {
    const std::string name = client_name(id);
    return name.find_first_not_of("0123456789") == std::string::npos ? "client " + name : name;
  }
};

}  // namespace medley::report
