#include "sites/proposal.h"

#include "core/text.h"
#include "core/versioned.h"

namespace medley::sites {
namespace {

constexpr int kProposalFormat = 1;
constexpr const char* kProposalFile = "study.json";
constexpr const char* kStudies = "studies";
constexpr int64_t kMaxStudyFileBytes = int64_t{16} << 30U;

const Names kStudyKindNames{"train", "describe", "evaluate"};

// A site copies and reads nothing else that a coordinator sends.
const Names kStudyFiles{Kit::kConfig,
                        Kit::kDictionary,
                        "model/model.json",
                        "model/graph.json",
                        "model/model.onnx",
                        "model/weights.safetensors",
                        "model/rule.safetensors"};

void write_folder(const fs::path& folder, const std::map<std::string, std::string>& files) {
  if (fs::exists(folder))
    throw InputError("{} exists already. A study that has changed needs a new name", folder.string());
  const fs::path draft = folder.parent_path() / partial_name('.' + folder.filename().string());
  fs::remove_all(draft);
  for (const auto& [name, contents] : files) {
    fs::create_directories((draft / name).parent_path());
    write_atomically(draft / name, contents);
  }
  fs::rename(draft, folder);
  sync_to_disk(folder.parent_path());
}

}  // namespace

std::string name_of(StudyKind kind) { return kStudyKindNames[static_cast<size_t>(kind)]; }

fs::path Proposal::place_in(const Kit& kit, const std::string& name) {
  Kit::require_fit({name});
  return kit.folder / kStudies / name;
}

Proposal Proposal::open(const fs::path& folder) {
  const fs::path file = folder / kProposalFile;
  if (!fs::exists(file))
    throw InputError("{} is not a study: it has no {}. `medley propose` makes one", folder.string(), kProposalFile);
  Proposal proposal{.folder = folder, .sha256 = hash_file(file)};
  read_versioned(file, kProposalFormat, [&](const Json& json) {
    json.at("federation").get_to(proposal.federation);
    json.at("name").get_to(proposal.name);
    json.at("sites").get_to(proposal.sites);
    const auto kind = std::ranges::find(kStudyKindNames, json.at("kind").get<std::string>());
    if (kind == kStudyKindNames.end() || proposal.sites.empty() || std::ssize(proposal.sites) > Kit::kMostSites)
      throw InputError("{} is damaged: it has no sites, or is of no known kind", file.string());
    proposal.kind = static_cast<StudyKind>(kind - kStudyKindNames.begin());
    for (const std::string& name : kStudyFiles) {
      if (json.at("sha256").value(name, "") == (fs::exists(folder / name) ? hash_file(folder / name) : "")) continue;
      throw InputError("{} is missing, or is not as it was proposed. Get the study's folder again",
                       (folder / name).string());
    }
  });
  Kit::require_fit(proposal.sites);
  return proposal;
}

Proposal Proposal::approved_in(const Kit& kit, const std::string& name) {
  const fs::path folder = place_in(kit, name);
  if (fs::exists(folder)) return open(folder);
  Names known;
  std::error_code none;
  for (const fs::path& other : fs::directory_iterator(folder.parent_path(), none)) known.push_back(other.filename());
  std::ranges::sort(known);
  throw InputError("{} has no study \"{}\", which `medley {}` would add{}", kit.folder.string(), name,
                   kit.party == Kit::kServerParty ? "propose" : "approve",
                   known.empty() ? "" : "; " + suggest(name, known));
}

void Proposal::write(const std::map<std::string, std::string>& files) const {
  Json json{{"format", kProposalFormat},
            {"federation", federation},
            {"name", name},
            {"kind", name_of(kind)},
            {"sites", sites}};
  std::map<std::string, std::string> all;
  for (const std::string& file : kStudyFiles) {
    if (files.contains(file)) json["sha256"][file] = Hasher().add(all[file] = files.at(file)).finish();
  }
  all[kProposalFile] = json_text(json, 1);
  write_folder(folder, all);
}

void Proposal::approve_in(const Kit& kit) const {
  const fs::path place = place_in(kit, name);
  if (fs::exists(place) && open(place).sha256 == sha256) return;
  std::map<std::string, std::string> files{{kProposalFile, read_file(folder / kProposalFile, kMaxStudyFileBytes)}};
  if (Hasher().add(files[kProposalFile]).finish() != sha256)
    throw InputError("{} has changed since it was shown", folder.string());
  for (const std::string& file : kStudyFiles) {
    if (fs::exists(folder / file)) files[file] = read_file(folder / file, kMaxStudyFileBytes);
  }
  write_folder(place, files);
}

Kit Proposal::seen_from(Kit kit) const {
  if (federation != kit.federation)
    throw InputError("the study {} is another consortium's than the kit {}", name, kit.folder.string());
  if (kit.party != Kit::kServerParty) {
    const auto own = std::ranges::find(sites, kit.name());
    if (own == sites.end())
      throw InputError("{} has no part in the study {}, which is for {}", kit.name(), name, first_few(sites));
    kit.party = static_cast<int>(own - sites.begin());
  }
  kit.names = sites;
  kit.sites = static_cast<int>(sites.size());
  kit.study = name;
  kit.study_sha256 = sha256;
  kit.of_first_release = false;
  return kit;
}

}  // namespace medley::sites
