#include "runtime/checkpoints.h"

#include <set>

#include "core/error.h"
#include "core/files.h"
#include "core/safetensors.h"
#include "core/versioned.h"

namespace medley {
namespace {

constexpr int64_t kMaxStateBytes = int64_t{16} << 30U;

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
  for (const SavedState& state : manifest.parties) {
    const fs::path file = path.parent_path() / state.file;
    if (!state.file.empty() && hash_file(file) != state.sha256) {
      throw InputError("{} does not match its checksum", file.string());
    }
  }
  return manifest;
}

}  // namespace

Checkpoints::Checkpoints(fs::path folder) : folder_(std::move(folder)) { fs::create_directories(folder_); }

std::optional<Manifest> Checkpoints::recover(const std::function<void(const std::string&)>& warn) {
  const std::set<fs::path, std::greater<>> newest_first(fs::directory_iterator(folder_), fs::directory_iterator{});
  std::vector<std::string> faults;
  for (const fs::path& path : newest_first) {
    if (!is_manifest(path)) continue;
    try {
      committed_ = read_manifest(path);
    } catch (const NewerFormat&) {
      throw;
    } catch (const InputError& error) {
      faults.emplace_back(error.what());
      continue;
    }
    for (const std::string& fault : faults) warn(fmt::format("{}; going back to round {}", fault, committed_->round));
    return committed_;
  }
  if (faults.empty()) return std::nullopt;
  throw InputError("no checkpoint is whole: {}. To train again from round 1, move {} away", fmt::join(faults, "; "),
                   folder_.string());
}

Arrays Checkpoints::read(const SavedState& state) const {
  const fs::path path = folder_ / state.file;
  return parse_safetensors(read_file(path, kMaxStateBytes), path.string()).arrays;
}

void Checkpoints::copy(const Manifest& manifest, const fs::path& folder) const {
  fs::create_directories(folder);
  for (const SavedState& state : manifest.parties) {
    fs::copy_file(folder_ / state.file, folder / state.file);
    sync_to_disk(folder / state.file);
  }
  write_atomically(folder / manifest_name(manifest.round), manifest.text());
}

SavedState Checkpoints::stage(const std::string& party, const Arrays& state, const SavedState& previous) const {
  const Safetensors encoded({.arrays = state});
  Hasher hasher;
  for (const std::string_view piece : encoded.pieces()) hasher.add(piece);
  const std::string sha256 = hasher.finish();
  if (sha256 == previous.sha256) return previous;

  SavedState saved{.file = fmt::format("{}-{:.16}.safetensors", party, sha256), .sha256 = sha256};
  OutputFile file(partial_name(folder_ / saved.file), OutputFile::Mode::kReplace);
  for (const std::string_view piece : encoded.pieces()) file.write(piece);
  return saved;
}

void Checkpoints::commit(Manifest manifest, fs::path metrics) {
  wait();
  pending_ = std::async(std::launch::async, [this, manifest = std::move(manifest), metrics = std::move(metrics)] {
    make_durable(manifest, metrics);
  });
}

void Checkpoints::wait() {
  if (pending_.valid()) pending_.get();
}

void Checkpoints::discard_staged() noexcept {
  if (pending_.valid()) pending_.wait();
  std::error_code ignored;
  for (fs::directory_iterator entry(folder_, ignored); entry != fs::directory_iterator(); entry.increment(ignored)) {
    if (entry->path().extension() == kPartialSuffix) fs::remove(entry->path(), ignored);
  }
}

void Checkpoints::make_durable(const Manifest& manifest, const fs::path& metrics) {
  for (size_t party = 0; party < manifest.parties.size(); ++party) {
    const SavedState& state = manifest.parties[party];
    if (committed_ && committed_->parties[party].file == state.file) continue;
    sync_to_disk(partial_name(folder_ / state.file));
    fs::rename(partial_name(folder_ / state.file), folder_ / state.file);
  }
  sync_to_disk(folder_);
  sync_to_disk(metrics);
  write_atomically(folder_ / manifest_name(manifest.round), manifest.text());
  prune(manifest);
  committed_ = manifest;
}

void Checkpoints::prune(const Manifest& newest) const {
  std::set<fs::path> kept;
  for (const Manifest* manifest : {&newest, committed_ ? &*committed_ : &newest}) {
    kept.insert(manifest_name(manifest->round));
    for (const SavedState& state : manifest->parties) kept.insert(state.file);
  }
  std::vector<fs::path> entries(fs::directory_iterator(folder_), fs::directory_iterator{});
  std::ranges::stable_partition(entries, is_manifest);  // No manifest may outlive its files.
  for (const fs::path& path : entries) {
    const std::string name = path.filename();
    const bool ours =
        is_manifest(path) || name.ends_with(kPartialSuffix) ||
        (path.extension() == ".safetensors" && (name.starts_with("server-") || name.starts_with("client-")));
    if (ours && !kept.contains(name)) fs::remove(path);
  }
}

}  // namespace medley
