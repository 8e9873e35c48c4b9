#pragma once

#include <map>

#include "core/versioned.h"
#include "transport/spoke.h"

namespace medley::sites {

/// The secrets of a real site's masked sums. A site that is restarted within a round repeats its steps, and must come
/// to the same secrets, or it would spoil the sum that is under way. That is safe only if it never gives two answers
/// with one secret, so each is written down before it leaves.
class MaskSeeds {
 public:
  explicit MaskSeeds(const fs::path& folder);

  /// To be called for every request. For a step that draws secrets it gives their seed, and otherwise nothing. Throws
  /// RunError if that step of that sum was asked for before, in other words.
  std::vector<uint8_t> enter(const Spoke::Request& request, const std::string& step);
  /// Whether the reply to that request may leave: it is no part of a sum, or no other has been given in its place.
  bool may_send(const Parcel& reply);
  /// Once a round is saved, none of its steps is repeated in earnest.
  void forget();

 private:
  bool is_as_before(const std::string& key, const std::string& sha256);

  fs::path file_;
  Json record_;
  std::map<std::string, std::string> sums_;  // by its step, the name of each that is under way
  std::string upload_;                       // that of the sum whose upload the last request was for, if it was
};

}  // namespace medley::sites
