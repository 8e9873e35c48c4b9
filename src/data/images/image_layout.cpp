#include "data/images/image_layout.h"

#include <map>
#include <ranges>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "data/sources/paths.h"
#include "data/tables/column_names.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr int64_t kMaxAnnotationBytes = int64_t{512} << 20U;

// Tiny-ImageNet has train/CLASS/images/, and val/images/ with the classes in a file beside it.
void apply_annotations(std::vector<Entry>& files) {
  std::map<fs::path, std::map<std::string, std::string>> classes_under;
  const auto fits = [](const Entry& file) { return file.folders.size() >= 2 && file.folders.back() == "images"; };
  if (!std::ranges::all_of(files, fits)) return;
  for (Entry& file : files) {
    file.folders.pop_back();
    if (file.folders.back() != "val") continue;
    const fs::path list = file.path.parent_path().parent_path() / "val_annotations.txt";
    const auto [classes, fresh] = classes_under.try_emplace(list);
    const std::string text = fresh && fs::exists(list) ? decode_text(read_file(list, kMaxAnnotationBytes)) : "";
    for (const auto line : std::views::split(text, '\n')) {
      Names cells;
      for (const auto cell : std::views::split(line, '\t')) cells.emplace_back(cell.begin(), cell.end());
      if (cells.size() >= 2) classes->second[cells[0]] = cells[1];
    }
    const auto found = classes->second.find(file.path.filename());
    if (found != classes->second.end()) file.folders.push_back(found->second);
  }
}

// Drops the images that lie higher than most, in no class, and the folders that all others share.
void keep_labelled(const fs::path& root, std::vector<Entry>& files, RawSamples& records) {
  std::map<size_t, int64_t> depths;
  for (const Entry& file : files) depths[file.folders.size()] += file.side == Side::kTrain ? 1 : 0;
  const size_t depth = std::ranges::max_element(depths, {}, [](const auto& count) { return count.second; })->first;
  if (depth == 0) {
    throw InputError(
        "{} is not training data as it stands: its images need a folder for each class, as in cats/1.png, or a table "
        "whose column data.images names them",
        root.string());
  }
  const auto deeper = std::ranges::find_if(files, [&](const Entry& file) { return file.folders.size() > depth; });
  if (deeper != files.end())
    throw InputError(
        "{} lies deeper than the other images, so its class is unclear. Move it, or list it in data.exclude",
        deeper->path.string());
  const auto is_loose = [&](const Entry& file) { return file.folders.size() < depth; };
  if (const auto loose = std::ranges::find_if(files, is_loose); loose != files.end()) {
    const std::string example = loose->path;
    records.warn(
        fmt::format("images in no class's folder are not used: {}, such as {}. Move them, or list them in "
                    "data.exclude",
                    with_commas(static_cast<int64_t>(std::erase_if(files, is_loose))), example));
  }
  drop_common_folders(files, std::max<size_t>(records.preparation.reading.folders.size(), 1));
}

// A class comes again under other clients or sides, whereas each patient has one folder.
bool has_patients_inside(const std::vector<Entry>& files, const Reading& reading) {
  if (reading.rules == 1) return false;
  std::map<std::string, std::set<std::pair<std::string, Side>>> outer_of;
  for (const Entry& file : files) outer_of[file.folders[1]].emplace(file.folders[0], file.side);
  const auto is_listed_class = [&](const std::string& name) { return outer_of.contains(name); };
  if (std::ranges::any_of(reading.classes, is_listed_class)) return false;
  const auto shared = std::ranges::count_if(outer_of, [](const auto& inner) { return inner.second.size() > 1; });
  return 10 * shared < std::ssize(outer_of) || std::ranges::all_of(std::views::keys(outer_of), is_one_patient);
}

Names levels_of(const std::vector<Entry>& files, RawSamples& records) {
  Reading& reading = records.preparation.reading;
  const Entry& first = files.front();
  if (reading.folders.empty() && first.folders.size() == 1) return {"class"};
  if (reading.folders.empty() && first.folders.size() == 2) {
    if (!has_patients_inside(files, reading)) {
      records.note(
          fmt::format(R"({} is taken for a client and {} for a class; data.folders = ["class", "group"] would )"
                      "take them for a class and a patient",
                      first.folders[0], first.folders[1]));
      return {"client", "class"};
    }
    const std::string both =
        fmt::format(R"({0}/{1} could be a class and a patient, or a client and a class. data.folders = ["class", )"
                    R"("group"] takes it for the first, and ["client", "class"] for the second)",
                    first.folders[0], first.folders[1]);
    if (!reading.guesses()) throw InputError("{}: {}", first.path.string(), both);
    records.warn(both);
    reading.folders = {"class", "group"};
  }
  if (reading.folders.size() == first.folders.size()) return reading.folders;
  throw InputError(
      R"({} lies under the folders {}. Say what each stands for, as in data.folders = ["client", "class", "group"], or )"
      "name a folder further down",
      first.path.string(), fmt::join(first.folders, "/"));
}

}  // namespace

void tag_images(const fs::path& root, std::vector<Entry>& files, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  apply_annotations(files);
  take_sides_from_folders(files, true, records);
  Names levels = reading.folders.empty() ? Names{"class"} : reading.folders;
  if (reading.needs_labels()) {
    keep_labelled(root, files, records);
    levels = levels_of(files, records);
  }
  for (const Entry& file : files) {
    const auto folder = [&](const char* part) {
      const auto from_end = levels.end() - std::ranges::find(levels, part);
      return from_end == 0 || from_end > std::ssize(file.folders) ? "" : *(file.folders.end() - from_end);
    };
    records.tags.push_back({.place = {std::make_shared<const std::string>(file.path)},
                            .side = file.side,
                            .label = folder("class"),
                            .client = folder("client"),
                            .group = folder("group")});
  }
}

}  // namespace medley
