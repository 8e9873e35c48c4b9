#include "records/comparison_listing.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/text.h"
#include "core/versioned.h"
#include "medley/results.h"
#include "records/publish.h"

namespace medley::report {
namespace {

constexpr int kFormat = 1;

Json as_object(const Varied& varied) {
  Json object = Json::object();
  for (const auto& [key, value] : varied) object[key] = value;
  return object;
}

Varied from_object(const Json& object) {
  Varied varied;
  for (const auto& [key, value] : object.items()) varied.emplace_back(key, value.get<std::string>());
  return varied;
}

std::vector<ListedRun> found_in(const fs::path& folder) {
  constexpr std::string_view kSeed = "-seed";
  std::vector<ListedRun> runs;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    const size_t mark = name.rfind(kSeed);
    if (mark == std::string::npos || !holds_run(entry)) continue;
    ListedRun run{.folder = name, .method = name.substr(0, mark)};
    const std::string_view digits = std::string_view(name).substr(mark + kSeed.size());
    if (std::from_chars(digits.begin(), digits.end(), run.seed).ptr == digits.end()) runs.push_back(run);
  }
  std::ranges::sort(runs, {}, [](const ListedRun& run) { return std::tie(run.seed, run.method); });
  return runs;
}

}  // namespace

std::vector<ListedRun> read_listing(const fs::path& folder) {
  const fs::path file = folder / kListingFile;
  if (!fs::exists(file)) return found_in(folder);
  std::vector<ListedRun> runs;
  read_versioned(file, kFormat, [&](const Json& listing) {
    for (const Json& run : listing.at("runs")) {
      runs.push_back({.folder = run.at("folder"),
                      .method = run.at("method"),
                      .shared = from_object(run.at("varied")),
                      .own = from_object(run.at("varied_in_method")),
                      .seed = run.at("seed"),
                      .checked = run.at("checked")});
      const std::string& name = runs.back().folder;
      if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos) {
        throw InputError("{} is damaged: \"{}\" is not the name of a folder beside it", file.string(), name);
      }
    }
  });
  return runs;
}

void write_listing(const fs::path& folder, const std::vector<ListedRun>& runs) {
  Json listed = Json::array();
  for (const ListedRun& run : runs) {
    listed.push_back({{"folder", run.folder},
                      {"method", run.method},
                      {"varied", as_object(run.shared)},
                      {"varied_in_method", as_object(run.own)},
                      {"seed", run.seed},
                      {"checked", run.checked}});
  }
  publish(folder / kListingFile, json_text({{"format", kFormat}, {"runs", listed}}, 1));
  sync_to_disk(folder / kListingFile);
}

fs::path failure_note(const fs::path& folder, const ListedRun& run) { return folder / (run.folder + ".failed"); }

std::string file_name_for(std::string name, const std::vector<Varied>& varied) {
  constexpr size_t kLongestName = 120;
  for (const Varied& some : varied) {
    for (const auto& [key, value] : some) name += fmt::format("-{}={}", key, value);
  }
  std::string safe = lower_case(name.substr(0, kLongestName));
  const auto is_unsafe = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-' && c != '='; };
  std::ranges::replace_if(safe, is_unsafe, '_');
  return safe == name ? safe : safe + '-' + Hasher().add(name).finish().substr(0, 8);
}

std::string in_words(const Varied& varied) {
  std::string text;
  for (const auto& [key, value] : varied) text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", key, value);
  return text;
}

}  // namespace medley::report
