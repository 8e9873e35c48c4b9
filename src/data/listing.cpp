#include "data/listing.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/files.h"
#include "core/stop.h"
#include "core/text.h"
#include "data/archive.h"
#include "data/cells.h"

namespace medley {
namespace {

constexpr std::string_view kSeparators = "._- ";

std::optional<Side> side_called(std::string_view word) {
  static const std::map<std::string, Side> sides{
      {"train", Side::kTrain},      {"training", Side::kTrain},        {"val", Side::kValidation},
      {"valid", Side::kValidation}, {"validation", Side::kValidation}, {"dev", Side::kValidation},
      {"test", Side::kTest},        {"testing", Side::kTest}};
  const auto found = sides.find(lower_case(word));
  return found == sides.end() ? std::nullopt : std::optional(found->second);
}

void list_under(const fs::path& folder, Names& folders, std::vector<Entry>& entries) {
  if (std::ssize(folders) > kMaxFolderDepth)
    throw InputError("{} is nested deeper than the limit of {} folders", folder.string(), kMaxFolderDepth);
  check_stop();
  std::vector<std::pair<std::string, bool>> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (!is_litter(lower_case(name))) names.emplace_back(std::move(name), entry.is_directory());
  }
  std::ranges::sort(names, [](const auto& a, const auto& b) { return comes_before(a.first, b.first); });
  for (const auto& [name, is_folder] : names) {
    if (is_folder) {
      folders.push_back(name);
      list_under(folder / name, folders, entries);
      folders.pop_back();
    } else {
      entries.push_back({.path = folder / name, .folders = folders});
    }
  }
}

// A file's name without its format, its compression, and a shard's number as in train-00000-of-00002.
std::string stem_of(const fs::path& file) {
  const std::string stem = file.filename().string().substr(0, fs::path(plain_name(file)).stem().string().size());
  const size_t of = stem.find("-of-0");
  return of == std::string::npos || of == 0 ? stem : stem.substr(0, stem.rfind('-', of - 1));
}

// "processed.cleveland" and "processed.va" become "cleveland" and "va".
void drop_common_start(std::vector<Entry>& entries) {
  const size_t dot = entries.front().client.find('.');
  if (dot == std::string::npos) return;
  const std::string start = entries.front().client.substr(0, dot + 1);
  const auto shares = [&](const Entry& entry) { return entry.client.starts_with(start) && entry.client != start; };
  if (!std::ranges::all_of(entries, shares)) return;
  for (Entry& entry : entries) entry.client.erase(0, start.size());
}

}  // namespace

bool is_litter(const std::string& name) {
  return name.starts_with('.') || name.starts_with("~$") || name == "__macosx" || name == "thumbs.db" ||
         name == "desktop.ini" || name == "@eadir";
}

std::vector<Entry> list_files(const fs::path& root) {
  if (!fs::is_directory(root)) return {{.path = root}};
  Names folders;
  std::vector<Entry> entries;
  list_under(root, folders, entries);
  return entries;
}

std::string without_side(std::string_view name, Side& side) {
  for (size_t begin = 0; begin < name.size();) {
    const size_t end = std::min(name.find_first_of(kSeparators, begin), name.size());
    if (const std::optional<Side> found = side_called(name.substr(begin, end - begin))) {
      side = *found;
      if (begin == 0) return std::string(name.substr(std::min(end + 1, name.size())));
      return std::string(name.substr(0, begin - 1)) += name.substr(end);
    }
    begin = end + 1;
  }
  return std::string(name);
}

void take_sides_from_folders(std::vector<Entry>& entries) {
  const auto trains = [](const Entry& entry) {
    return std::ranges::any_of(entry.folders,
                               [](const std::string& name) { return side_called(name) == Side::kTrain; });
  };
  if (std::ranges::none_of(entries, trains)) return;
  for (Entry& entry : entries) {
    const auto found =
        std::ranges::find_if(entry.folders, [](const std::string& name) { return side_called(name).has_value(); });
    if (found == entry.folders.end()) continue;
    entry.side = side_called(*found).value_or(Side::kTrain);
    entry.folders.erase(found);
  }
  std::ranges::stable_sort(entries, {}, &Entry::side);
}

void drop_common_folders(std::vector<Entry>& entries, size_t keep) {
  const auto shares_first = [&](const Entry& entry) {
    return entry.folders.size() > keep && entry.folders.front() == entries.front().folders.front();
  };
  while (!entries.empty() && std::ranges::all_of(entries, shares_first)) {
    for (Entry& entry : entries) entry.folders.erase(entry.folders.begin());
  }
}

void name_clients(std::vector<Entry>& entries, bool by_file) {
  take_sides_from_folders(entries);
  drop_common_folders(entries, 0);
  const bool by_folder = !by_file || std::ranges::any_of(entries, [](const Entry& e) { return !e.folders.empty(); });
  for (Entry& entry : entries) {
    const std::string stem = without_side(stem_of(entry.path), entry.side);
    entry.client = by_folder ? "" : stem;
    if (!entry.folders.empty()) entry.client = entry.folders.front();
  }
  drop_common_start(entries);
  if (std::ranges::count(entries, entries.front().client, &Entry::client) == std::ssize(entries)) {
    for (Entry& entry : entries) entry.client.clear();
  }
  const auto named = [](const Entry& entry) { return !entry.client.empty(); };
  const auto loose = std::ranges::find_if_not(entries, named);
  if (const auto other = std::ranges::find_if(entries, named); loose != entries.end() && other != entries.end()) {
    throw InputError("{} belongs to no client, while {} belongs to \"{}\". Move one of them, or name one file",
                     loose->path.string(), other->path.string(), other->client);
  }
  std::ranges::stable_sort(entries, {}, &Entry::side);
}

}  // namespace medley
