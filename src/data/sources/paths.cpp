#include "data/sources/paths.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "formats/archive.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr std::string_view kSeparators = "._- ";

// The depths at which folders mark sides: there is one for training, and either a partner or no other name.
std::set<size_t> depths_of_sides(const std::vector<Entry>& entries, bool last_is_class) {
  struct Found {
    bool training = false;
    bool partner = false;
    bool other = false;
    bool innermost = true;
  };
  std::map<size_t, Found> depths;
  for (const Entry& entry : entries) {
    for (size_t depth = 0; depth < entry.folders.size(); ++depth) {
      Found& found = depths[depth];
      const std::optional<Side> side = side_called(entry.folders[depth]);
      found.other |= !side;
      if (!side) continue;
      (side == Side::kTrain ? found.training : found.partner) = true;
      found.innermost &= depth + 1 == entry.folders.size();
    }
  }
  std::set<size_t> marked;
  for (const auto& [depth, found] : depths) {
    if (found.training && (!found.other || (found.partner && !(last_is_class && found.innermost))))
      marked.insert(depth);
  }
  return marked;
}

// A file's name without its format, its compression, and a shard's number as in train-00000-of-00002.
std::string stem_of(const fs::path& file) {
  const fs::path plain = plain_name(file);
  const bool ends_in_side = plain.has_extension() && side_called(plain.extension().string().substr(1));  // adult.test
  const std::string stem = file.filename().string().substr(0, (ends_in_side ? plain : plain.stem()).string().size());
  const size_t of = stem.find("-of-0");
  return of == std::string::npos || of == 0 ? stem : stem.substr(0, stem.rfind('-', of - 1));
}

// A file's name, taken apart.
struct Stem {
  std::string whole;
  std::string rest;
  std::optional<Side> side;
  bool paired = false;
};

// Files pair up if their names differ only in the side, or if a client's folder has one that is for training.
std::vector<Stem> stems_of(const std::vector<Entry>& entries, bool by_folder) {
  std::vector<Stem> stems;
  std::map<std::pair<Names, std::string>, std::set<Side>> sides;
  std::set<Names> with_training;
  for (const Entry& entry : entries) {
    Stem& stem = stems.emplace_back(stem_of(entry.path));
    Side side = Side::kTrain;
    stem.rest = without_side(stem.whole, side);
    if (stem.rest != stem.whole) stem.side = side;
    sides[{entry.folders, lower_case(stem.rest)}].insert(side);
    if (by_folder && stem.side == Side::kTrain) with_training.insert(entry.folders);
  }
  for (size_t i = 0; i < stems.size(); ++i) {
    stems[i].paired = stems[i].side && (sides[{entries[i].folders, lower_case(stems[i].rest)}].size() > 1 ||
                                        with_training.contains(entries[i].folders));
  }
  return stems;
}

void tell_of_sides(const std::vector<Entry>& entries, const std::vector<Stem>& stems, RawSamples& records) {
  const bool sure = std::ranges::find(stems, Side::kTrain, &Stem::side) != stems.end();
  Names held_out;
  Names unpaired;
  for (size_t i = 0; i < stems.size(); ++i) {
    if (stems[i].side.value_or(Side::kTrain) == Side::kTrain) continue;
    (stems[i].paired ? held_out : unpaired).push_back(entries[i].path.filename());
  }
  const bool decided = records.preparation.reading.sides_in_names.has_value();
  if (!held_out.empty()) {
    records.say(!sure && !decided, fmt::format("{} held out for the word in the name; data.sides_in_names = false "
                                               "would take such words for part of a name",
                                               first_few(held_out, 3) + (held_out.size() == 1 ? " is" : " are")));
  }
  if (!unpaired.empty() && sure) {
    records.say(!decided, fmt::format("no file pairs up with {}, so the name does not hold it out. Name it like its "
                                      "training file, or set data.sides_in_names = false",
                                      first_few(unpaired, 3)));
  }
}

// "processed.cleveland" and "processed.va" become "cleveland" and "va".
void drop_common_start(std::vector<Entry>& entries) {
  const size_t dot = entries.front().client.find('.');
  if (dot == std::string::npos) return;
  const std::string start = entries.front().client.substr(0, dot + 1);
  const auto shares = [&](const Entry& entry) {
    return entry.client.starts_with(start) && entry.client != start && entry.client[start.size()] != ' ';
  };
  if (!std::ranges::all_of(entries, shares)) return;
  for (Entry& entry : entries) entry.client.erase(0, start.size());
}

void require_all_named_or_none(const std::vector<Entry>& entries) {
  const auto named = [](const Entry& entry) { return !entry.client.empty(); };
  const auto loose = std::ranges::find_if_not(entries, named);
  if (const auto other = std::ranges::find_if(entries, named); loose != entries.end() && other != entries.end()) {
    throw InputError(
        "{} belongs to no client, while {} belongs to \"{}\". Move one of them, or list it in data.exclude",
        loose->path.string(), other->path.string(), other->client);
  }
}

}  // namespace

std::optional<Side> side_called(std::string_view word) {
  static const std::map<std::string, Side> sides{
      {"train", Side::kTrain},      {"training", Side::kTrain},        {"val", Side::kValidation},
      {"valid", Side::kValidation}, {"validation", Side::kValidation}, {"dev", Side::kValidation},
      {"test", Side::kTest},        {"testing", Side::kTest}};
  const auto found = sides.find(lower_case(word));
  return found == sides.end() ? std::nullopt : std::optional(found->second);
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

void take_sides_from_folders(std::vector<Entry>& entries, bool last_is_class, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  const auto trains = [](const Entry& entry) {
    return std::ranges::any_of(entry.folders,
                               [](const std::string& name) { return side_called(name) == Side::kTrain; });
  };
  if (reading.sides_in_names == false || std::ranges::none_of(entries, trains)) return;
  const std::set<size_t> depths = depths_of_sides(entries, last_is_class);
  std::set<std::string> held_out;
  for (Entry& entry : entries) {
    for (auto name = entry.folders.begin(); name != entry.folders.end(); ++name) {
      const std::optional<Side> side = side_called(*name);
      if (!side || (reading.rules > 1 && !depths.contains(name - entry.folders.begin()))) continue;
      entry.side = *side;
      if (side != Side::kTrain) held_out.insert(*name);
      entry.folders.erase(name);
      break;
    }
  }
  std::ranges::stable_sort(entries, {}, &Entry::side);
  if (held_out.empty()) return;
  records.note(fmt::format("folders called {} are held out; data.sides_in_names = false would take them for any others",
                           fmt::join(held_out, " and ")));
}

void drop_common_folders(std::vector<Entry>& entries, size_t keep) {
  const auto shares_first = [&](const Entry& entry) {
    return entry.folders.size() > keep && entry.folders.front() == entries.front().folders.front();
  };
  while (!entries.empty() && std::ranges::all_of(entries, shares_first)) {
    for (Entry& entry : entries) entry.folders.erase(entry.folders.begin());
  }
}

void name_clients(std::vector<Entry>& entries, bool by_file, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  take_sides_from_folders(entries, false, records);
  drop_common_folders(entries, 0);
  const bool by_folder = !by_file || std::ranges::any_of(entries, [](const Entry& e) { return !e.folders.empty(); });
  std::vector<Stem> stems = stems_of(entries, by_folder);
  const bool any_pair = std::ranges::any_of(stems, &Stem::paired);
  for (size_t i = 0; i < entries.size(); ++i) {
    Stem& stem = stems[i];
    stem.paired |= stem.side && (reading.rules == 1 || (any_pair && stem.side == Side::kTrain));
    if (reading.sides_in_names == false) stem = {.whole = stem.whole};
    if (stem.paired) entries[i].side = stem.side.value_or(Side::kTrain);
    if (!by_folder) entries[i].client = stem.paired ? stem.rest : stem.whole;
    if (!entries[i].folders.empty()) entries[i].client = entries[i].folders.front();
  }
  tell_of_sides(entries, stems, records);
  drop_common_start(entries);
  if (std::ranges::count(entries, entries.front().client, &Entry::client) == std::ssize(entries)) {
    for (Entry& entry : entries) entry.client.clear();
  }
  require_all_named_or_none(entries);
  if (!entries.front().client.empty() && reading.client.empty()) {
    records.note(
        fmt::format("each {} is a client; data.client would name a column instead, and split.scheme would "
                    "deal the rows anew",
                    by_folder ? "folder" : "file"));
  }
  std::ranges::stable_sort(entries, {}, &Entry::side);
}

}  // namespace medley
