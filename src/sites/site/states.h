#pragma once

#include "core/files.h"
#include "medley/config.h"
#include "records/manifest.h"

namespace medley::sites {

/// A site's saved states. The server knows each by a token, which is compared with the files and never made a path.
class States {
 public:
  /// A token is the state's hash, as in a simulation. That follows from the site's data, so that a guess at the data
  /// could be tested against it. If `keyed` with the secret, it tells nothing. Either kind is known when it comes back.
  States(fs::path folder, std::string secret, bool keyed);

  const fs::path& folder() const { return folder_; }
  /// Empty for a site that has taken no step.
  std::string token_of(const SavedState& state) const;
  /// Throws InputError unless the state is here and whole.
  SavedState find(const std::string& token) const;
  void make_durable(const SavedState& state) const;
  void keep_only(const Names& tokens) const;

 private:
  std::string keyed_token(const std::string& sha256) const;
  bool is_named_for(const fs::path& file, const std::string& token) const;

  fs::path folder_;
  std::string secret_;
  bool keyed_;
};

}  // namespace medley::sites
