#pragma once

#include <optional>
#include <string>
#include <vector>

#include "transport/link.h"

namespace medley {

/// What a server can say of each site's comings, goings and answers, for the status.
class Presence {
 public:
  explicit Presence(int sites) : sites_(sites) {}

  void came(int site);
  /// The link broke. A reason that the site or the server gave is not replaced by that.
  void lost(int site, const std::string& how);
  void left(int site, const std::string& why);
  std::string why_absent(int site) const;

  void asked(int site, const std::string& label);
  void answered(int site);
  double seconds_awaited(int site) const;
  /// For each site: whether it has taken over twice as long as the median of those that answered the same request,
  /// and a second more.
  std::vector<bool> late() const;

 private:
  struct Site {
    std::string why = "it has not joined";
    std::string label;
    LinkClock::time_point asked;
    std::optional<double> took;
  };

  std::vector<Site> sites_;
};

}  // namespace medley
