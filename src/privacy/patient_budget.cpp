#include "privacy/patient_budget.h"

#include <set>
#include <thread>

#include "core/files.h"
#include "core/threads/run_context.h"
#include "core/versioned.h"
#include "privacy/options.h"
#include "privacy/spending.h"

namespace medley::privacy {
namespace {

constexpr int kFormat = 1;

Releases releases_of(const Json& json, const fs::path& file) {
  Releases releases;
  for (const Json& entry : json.at("releases")) {
    const Release& release = releases.emplace_back(Release{entry.at("noise"), entry.at("sampling"), entry.at("times")});
    if (release.noise <= 0 || release.sampling <= 0 || release.sampling > 1 || release.times < 1)
      throw InputError("{} is damaged, so what has been spent of the privacy budget is not known", file.string());
  }
  return releases;
}

}  // namespace

PatientBudget::PatientBudget(const Config& config, fs::path file, Releases released, std::optional<Cap> cap)
    : config_(config), file_(std::move(file)), released_(std::move(released)), cap_(cap) {
  if (file_.empty() || !fs::exists(file_)) return;
  read_versioned(file_, kFormat, [&](const Json& json) {
    released_ = releases_of(json, file_);
    if (json.contains("count")) count_ = json["count"].get<double>();
  });
}

fs::path PatientBudget::file_in(const fs::path& run, int client) {
  return run / Spending::kFolder / fmt::format("releases-{}.json", client);
}

Releases PatientBudget::released_in(const fs::path& folder, const fs::path& except) {
  Releases all;
  if (!fs::exists(folder)) return all;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    if (file.extension() != ".json" || file.filename() == except.filename()) continue;
    read_versioned(file, kFormat,
                   [&](const Json& json) { std::ranges::copy(releases_of(json, file), std::back_inserter(all)); });
  }
  return all;
}

bool PatientBudget::allows(const Release& release) const {
  Releases all = with(released_, release);
  if (epsilon_of(all, config_[options::kDelta]) > config_[options::kEpsilon]) return false;
  if (!cap_) return true;
  std::ranges::copy(released_in(file_.parent_path(), file_), std::back_inserter(all));
  return epsilon_of(all, cap_->delta) <= cap_->epsilon;
}

bool PatientBudget::spend(const Release& release) {
  const fs::path folder = file_.parent_path();
  if (!file_.empty() && fs::create_directories(folder)) sync_to_disk(fs::absolute(folder).parent_path());
  std::optional<OutputFile> turn;  // Two studies must not both take what is left.
  if (cap_) turn.emplace(folder / ".lock", OutputFile::Mode::kAppend);
  while (turn && !turn->try_lock()) {
    check_stop();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if (!allows(release)) return false;
  released_ = with(std::move(released_), release);
  save();
  return true;
}

double PatientBudget::epsilon() const { return epsilon_of(released_, config_[options::kDelta]); }

std::optional<double> PatientBudget::noisy_count(const Release& release, const std::function<double()>& draw) {
  if (count_ || !spend(release)) return count_;
  count_ = draw();
  save();
  return count_;
}

void PatientBudget::save() const {
  if (file_.empty()) return;
  Json json{{"format", kFormat},
            {"unit", privacy_unit(config_)},
            {"epsilon", epsilon()},
            {"delta", config_[options::kDelta]}};
  for (const Release& release : released_)
    json["releases"].push_back({{"noise", release.noise}, {"sampling", release.sampling}, {"times", release.times}});
  if (count_) json["count"] = *count_;
  write_atomically(file_, json_text(json));
}

}  // namespace medley::privacy
