#include "sites/folder.h"

#include "federation/run_folder.h"

namespace medley::sites {
namespace {

constexpr int kOwnerFormat = 1;
constexpr const char* kLock = ".lock";
constexpr const char* kOwner = "party.json";

fs::path made(const fs::path& path) {
  const auto is_ours = [](const fs::path& entry) { return entry.filename() == kLock || entry.stem() == kOwner; };
  if (fs::exists(path) && !fs::exists(path / kOwner) &&
      !(fs::is_directory(path) && std::ranges::all_of(fs::directory_iterator(path), is_ours))) {
    throw InputError("{} exists and is not an empty folder. Choose another --out", path.string());
  }
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all);
  if (error) throw InputError("cannot create {}: {}. Choose a folder with --out", path.string(), error.message());
  return path;
}

// Returns the folder's instance and its secret.
std::pair<std::string, std::string> claim(const fs::path& path, OutputFile& lock, const Kit& kit) {
  if (!lock.try_lock())
    throw InputError("{} is in use by another medley process: {} is running", path.string(), kit.name());
  const std::string party = kit.subject_of(kit.party).name;
  if (!fs::exists(path / kOwner)) {
    const Json owner{
        {"format", kOwnerFormat}, {"party", party}, {"instance", random_hex(8)}, {"secret", random_hex(32)}};
    write_secret(path / kOwner, json_text(owner, 1));
  }
  std::pair<std::string, std::string> names;
  read_versioned(path / kOwner, kOwnerFormat, [&](const Json& json) {
    if (json.at("party") != party) {
      throw InputError("{} belongs to {}, and this kit is {}. Choose another --out", path.string(),
                       json.at("party").get<std::string>(), party);
    }
    names = {json.at("instance"), json.at("secret")};
  });
  return names;
}

}  // namespace

// The ledger begins before there is a plan to make a run folder of. Until then, the folder is a start that is not over.
fs::path server_papers_in(const fs::path& run) {
  if (!fs::exists(server_papers(run))) {
    RunFolder::require_free(run);
    std::error_code error;
    fs::create_directories(run, error);
    if (error) throw InputError("cannot create {}: {}. Choose a folder with --out", run.string(), error.message());
    const OutputFile lock(run / ".lock", OutputFile::Mode::kAppend);
  }
  return server_papers(run);
}

std::string PartyFolder::instance_in(const fs::path& path) {
  std::string instance;
  if (fs::exists(path / kOwner))
    read_versioned(path / kOwner, kOwnerFormat, [&](const Json& json) { instance = json.at("instance"); });
  return instance;
}

PartyFolder::PartyFolder(const fs::path& path, const Kit& kit, Console& console)
    : path_(made(path)),
      lock_(path_ / kLock, OutputFile::Mode::kAppend),
      names_(claim(path_, lock_, kit)),
      ledger_(path_ / Ledger::kFile) {
  console.copy_to(path_ / "events.jsonl");
}

}  // namespace medley::sites
