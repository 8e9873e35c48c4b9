#include "federation/checkpoint/checkpoints.h"

#include <fstream>
#include <set>
#include <unordered_set>

#include "core/files.h"
#include "core/threads/parallel.h"
#include "records/results.h"

namespace medley {
namespace {

std::string manifest_name(int round) { return fmt::format("round-{:07}.json", round); }

bool is_manifest(const fs::path& path) {
  return path.filename().string().starts_with("round-") && path.extension() == ".json";
}

Manifest read_manifest(const fs::path& path) {
  constexpr int64_t kMaxBytes = int64_t{256} << 20U;
  Manifest manifest = parse_manifest(read_file(path, kMaxBytes), path.string());
  if (path.filename() != manifest_name(manifest.round)) {
    throw InputError("{} is damaged: its entries do not agree", path.string());
  }
  return manifest;
}

// The run's metrics have a line for each round.
void verify_metrics(const Manifest& manifest, const fs::path& folder) {
  const fs::path metrics = folder.parent_path() / kMetricsFile;
  const std::string name = folder / manifest_name(manifest.round);
  std::ifstream file(metrics, std::ios::binary);
  int64_t bytes = 0;
  for (int round = 0; round < manifest.round; ++round, bytes += file.gcount()) {
    if (file.ignore(std::numeric_limits<std::streamsize>::max(), '\n').good()) continue;
    throw InputError("{} is cut off: {} needs {} rounds of it, and it has {}", metrics.string(), name, manifest.round,
                     round);
  }
  if (bytes == manifest.metrics_bytes) return;
  throw InputError("{} is damaged: it has metrics_bytes = {}, and its rounds end at byte {} of {}", name,
                   manifest.metrics_bytes, bytes, metrics.filename().string());
}

void verify(const Manifest& manifest, const fs::path& folder) {
  verify_metrics(manifest, folder);
  parallel_for(manifest.parties.size(), available_cores(), [&](size_t party) {
    const SavedState& state = manifest.parties[party];
    if (!state.file.empty() && hash_file(folder / state.file) != state.sha256) {
      throw InputError("{} does not match its checksum", (folder / state.file).string());
    }
  });
}

// With the manifests' own names.
std::unordered_set<std::string> files_of(std::span<const Manifest> manifests) {
  std::unordered_set<std::string> files;
  for (const Manifest& manifest : manifests) {
    files.insert(manifest_name(manifest.round));
    for (const SavedState& state : manifest.parties) files.insert(state.file);
  }
  return files;
}

}  // namespace

Checkpoints::Checkpoints(fs::path folder) : folder_(std::move(folder)) { fs::create_directories(folder_); }

std::optional<Manifest> Checkpoints::recover(const Warn& warn) {
  const std::set<fs::path, std::greater<>> newest_first(fs::directory_iterator(folder_), fs::directory_iterator{});
  std::vector<std::string> faults;
  kept_.clear();
  for (const fs::path& path : newest_first) {
    if (!is_manifest(path)) continue;
    try {
      Manifest manifest = read_manifest(path);
      if (kept_.empty()) verify(manifest, folder_);
      kept_.push_back(std::move(manifest));
    } catch (const NewerFormat&) {
      throw;
    } catch (const InputError& error) {
      if (kept_.empty()) faults.emplace_back(error.what());
    }
  }
  if (kept_.empty() && faults.empty()) return std::nullopt;
  if (kept_.empty()) {
    throw InputError("no checkpoint is whole: {}. To train again from round 1, move {} away", fmt::join(faults, "; "),
                     folder_.string());
  }
  for (const std::string& fault : faults) {
    if (!warn) throw InputError("{}", fault);
    warn(fmt::format("{}; going back to round {}", fault, kept_.front().round));
  }
  return kept_.front();
}

std::optional<Manifest> Checkpoints::of_round(int round) const {
  const fs::path path = folder_ / manifest_name(round);
  if (!fs::exists(path)) return std::nullopt;
  Manifest manifest = read_manifest(path);
  verify(manifest, folder_);
  return manifest;
}

void Checkpoints::copy(const Manifest& manifest, const fs::path& folder) const {
  fs::create_directories(folder);
  for (const SavedState& state : manifest.parties) {
    if (state.file.empty()) continue;
    fs::copy_file(folder_ / state.file, folder / state.file, fs::copy_options::overwrite_existing);
    sync_to_disk(folder / state.file);
  }
  write_atomically(folder / manifest_name(manifest.round), manifest.text());
}

void Checkpoints::commit(Manifest manifest, fs::path metrics, std::optional<int> pinned) {
  wait();
  pending_ = std::async(std::launch::async, [this, manifest = std::move(manifest), metrics = std::move(metrics),
                                             pinned] { make_durable(manifest, metrics, pinned); });
}

void Checkpoints::wait() {
  if (pending_.valid()) pending_.get();
}

void Checkpoints::sweep() noexcept try {
  if (pending_.valid()) pending_.wait();
  const std::unordered_set<std::string> kept = files_of(kept_);
  std::vector<fs::path> entries(fs::directory_iterator(folder_), fs::directory_iterator{});
  std::ranges::stable_partition(entries, is_manifest);  // No manifest may outlive its files.
  for (const fs::path& path : entries) {
    const bool ours = is_manifest(path) || is_state_file(path) || path.extension() == kPartialSuffix;
    if (ours && !kept.contains(path.filename())) fs::remove(path);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): what is left only takes room
}

void Checkpoints::keep_only(const std::vector<int>& rounds) {
  std::erase_if(kept_, [&](const Manifest& manifest) { return std::ranges::count(rounds, manifest.round) == 0; });
  sweep();
}

void Checkpoints::make_durable(const Manifest& manifest, const fs::path& metrics, std::optional<int> pinned) {
  for (size_t party = 0; party < manifest.parties.size(); ++party) {
    const SavedState& state = manifest.parties[party];
    if (!state.file.empty() && (kept_.empty() || kept_.front().parties[party] != state))
      sync_to_disk(folder_ / state.file);
  }
  sync_to_disk(folder_);
  sync_to_disk(metrics);
  write_atomically(folder_ / manifest_name(manifest.round), manifest.text());

  kept_.insert(kept_.begin(), manifest);
  if (kept_.size() <= 2) return;
  const auto first =
      std::stable_partition(kept_.begin() + 2, kept_.end(), [&](const Manifest& old) { return old.round == pinned; });
  const std::vector<Manifest> dropped(std::make_move_iterator(first), std::make_move_iterator(kept_.end()));
  kept_.erase(first, kept_.end());
  for (const Manifest& old : dropped) {
    fs::remove(folder_ / manifest_name(old.round));
    for (size_t party = 0; party < old.parties.size(); ++party) {
      const std::string& file = old.parties[party].file;
      const auto names_it = [&](const Manifest& kept) {
        return party < kept.parties.size() && kept.parties[party].file == file;
      };
      if (is_state_file(file) && std::ranges::none_of(kept_, names_it)) fs::remove(folder_ / file);
    }
  }
}

}  // namespace medley
