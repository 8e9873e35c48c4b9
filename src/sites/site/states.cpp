#include "sites/site/states.h"

#include "federation/checkpoint/state_files.h"
#include "medley/errors.h"

namespace medley::sites {
namespace {

constexpr size_t kDigitsInAName = 16;  // of the hash, at the end of a state file's name

}  // namespace

States::States(fs::path folder, std::string secret, bool keyed)
    : folder_(std::move(folder)), secret_(std::move(secret)), keyed_(keyed) {
  fs::create_directories(folder_);
}

std::string States::keyed_token(const std::string& sha256) const {
  return Hasher().add(secret_).add(sha256.substr(0, kDigitsInAName)).finish();
}

std::string States::token_of(const SavedState& state) const {
  return keyed_ && !state.sha256.empty() ? keyed_token(state.sha256) : state.sha256;
}

bool States::is_named_for(const fs::path& file, const std::string& token) const {
  const std::string name = file.stem();
  if (!is_state_file(file) || name.size() <= kDigitsInAName) return false;
  const std::string digits = name.substr(name.size() - kDigitsInAName);
  return token.starts_with(digits) || token == keyed_token(digits);
}

SavedState States::find(const std::string& token) const {
  if (token.empty()) return {};
  for (const fs::path& file : fs::directory_iterator(folder_)) {
    if (!is_named_for(file, token)) continue;
    SavedState state{.file = file.filename(), .sha256 = hash_file(file)};
    if (state.sha256 == token || keyed_token(state.sha256) == token) return state;
  }
  throw InputError(
      "{} lacks the state from which the federation goes on, or has it damaged. Use the --out that this "
      "site had, or put the folder back from a backup",
      folder_.string());
}

void States::make_durable(const SavedState& state) const {
  if (state.file.empty()) return;
  sync_to_disk(folder_ / state.file);
  sync_to_disk(folder_);
}

void States::keep_only(const Names& tokens) const {
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder_), {})) {
    const bool wanted =
        std::ranges::any_of(tokens, [&](const std::string& token) { return is_named_for(file, token); });
    if (!wanted && (is_state_file(file) || file.extension() == kPartialSuffix)) fs::remove(file);
  }
}

}  // namespace medley::sites
