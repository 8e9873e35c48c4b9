#include "privacy/spending.h"

#include "core/files.h"
#include "core/versioned.h"
#include "privacy/accountant.h"
#include "privacy/options.h"

namespace medley::privacy {
namespace {

constexpr int kFormat = 1;

}  // namespace

Spending::Spending(const Config& config, int clients, fs::path folder)
    : config_(config), folder_(std::move(folder)), releases_(clients) {
  if (folder_.empty()) return;
  if (fs::create_directories(folder_)) sync_to_disk(fs::absolute(folder_).parent_path());
  for (size_t client = 0; client < releases_.size(); ++client) {
    const fs::path file = file_of(client);
    if (!fs::exists(file)) continue;
    read_versioned(file, kFormat, [&](const Json& json) {
      releases_[client] = json.at("releases");
      if (releases_[client] < 0 || json.at("noise") != config_[options::kNoise]) {
        throw InputError("{} counts uploads that were made with other noise, or is damaged", file.string());
      }
    });
  }
}

fs::path Spending::file_of(size_t client) const { return folder_ / fmt::format("client-{}.json", client); }

bool Spending::can_release(int client) const {
  return !config_.given(options::kEpsilon) || epsilon_of(releases_[client] + 1, config_[options::kNoise],
                                                         config_[options::kDelta]) <= config_[options::kEpsilon];
}

void Spending::spend(int client) {
  const int64_t releases = ++releases_[client];
  if (folder_.empty()) return;
  const double noise = config_[options::kNoise];
  const double delta = config_[options::kDelta];
  write_atomically(file_of(client), json_text({{"format", kFormat},
                                               {"releases", releases},
                                               {"noise", noise},
                                               {"epsilon", epsilon_of(releases, noise, delta)},
                                               {"delta", delta}}));
}

int64_t Spending::most_releases() const { return std::ranges::max(releases_); }

}  // namespace medley::privacy
