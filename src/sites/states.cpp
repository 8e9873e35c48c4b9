#include "sites/states.h"

#include "federation/checkpoint/state_files.h"
#include "medley/errors.h"

namespace medley::sites {
namespace {

constexpr size_t kDigitsInAName = 16;  // of the hash, at the end of a state file's name

}  // namespace

States::States(fs::path folder, std::string secret) : folder_(std::move(folder)), secret_(std::move(secret)) {
  fs::create_directories(folder_);
}

std::string States::token_of(const SavedState& state) const {
  if (secret_.empty() || state.sha256.empty()) return state.sha256;
  return Hasher().add(secret_).add(state.sha256.substr(0, kDigitsInAName)).finish();
}

bool States::is_named_for(const fs::path& file, const std::string& token) const {
  const std::string name = file.stem();
  return is_state_file(file) && name.size() > kDigitsInAName &&
         token.starts_with(token_of({.sha256 = name.substr(name.size() - kDigitsInAName)}));
}

SavedState States::find(const std::string& token) const {
  if (token.empty()) return {};
  for (const fs::path& file : fs::directory_iterator(folder_)) {
    if (!is_named_for(file, token)) continue;
    SavedState state{.file = file.filename(), .sha256 = hash_file(file)};
    if (token_of(state) == token) return state;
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
