#include "data/sources/listing.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/files.h"
#include "core/text.h"
#include "core/threads/run_context.h"
#include "data/images/image_folder.h"
#include "data/images/image_table.h"
#include "data/sources/array_samples.h"
#include "formats/archive.h"
#include "formats/tables/cells.h"
#include "formats/tables/table.h"
#include "medley/errors.h"

namespace medley {
namespace {

using Formats = std::map<Format, std::vector<Entry>>;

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

// A pattern is tried on the file's name, on each folder's, and on each path from the root down to them.
bool matches(const Entry& entry, const Names& patterns) {
  Names parts = entry.folders;
  parts.push_back(entry.path.filename());
  fs::path path;
  return std::ranges::any_of(parts, [&](const std::string& part) {
    path /= part;
    return std::ranges::any_of(patterns, [&](std::string pattern) {
      if (pattern.ends_with('/')) pattern.pop_back();
      return pattern == part || ::fnmatch(pattern.c_str(), part.c_str(), 0) == 0 ||
             ::fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0;
    });
  });
}

bool is_named_like_a_note(const std::string& name) {
  constexpr std::array kStarts{"readme", "licen", "copying", "changelog", "classes.", "notes"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return name.starts_with(start); });
}

Format format_of(const fs::path& file) {
  const fs::path name = plain_name(file);
  if (is_array_name(name)) return Format::kArray;
  if (is_image_name(name)) return Format::kImage;
  if (is_dicom_name(name)) return Format::kDicom;
  if (is_application_file_name(name)) return Format::kApplicationFile;
  if (is_archive(file)) return Format::kArchive;
  if (is_table_name(name) && name.extension() != ".txt") return Format::kTable;
  if (is_listed(name.stem().string(), " readme license licence copying changelog ") ||
      is_listed(name.extension().string(), " .md .rst .pdf .html .docx .names .toml .py .ipynb .r .sh .log .bib ")) {
    return Format::kDocument;
  }
  return name.extension() == ".txt" ? Format::kPlainText : Format::kOther;
}

Formats by_format(const fs::path& root, const Reading& reading) {
  const bool picked = reading.needs_labels() && fs::is_directory(root);
  Formats formats;
  for (Entry& entry : list_files(root)) {
    if (picked && (matches(entry, reading.exclude) || (!reading.files.empty() && !matches(entry, reading.files))))
      continue;
    Format format = format_of(entry.path);
    if (picked && !reading.files.empty()) {
      if (format == Format::kPlainText || format == Format::kOther || format == Format::kApplicationFile)
        format = Format::kTable;
    } else if (format == Format::kTable || format == Format::kPlainText) {
      entry.doubtful = is_named_like_a_note(plain_name(entry.path));
      if (entry.doubtful && reading.rules == 1 && fs::is_directory(root)) format = Format::kOther;
    }
    formats[format].push_back(std::move(entry));
  }
  if (formats.empty() && picked && !(reading.files.empty() && reading.exclude.empty()))
    throw InputError("data.files and data.exclude leave no file of {}", root.string());
  return formats;
}

// Workbooks and DICOM files often lie beside the CSV or PNG files that were made of them, and then give way to those.
void promote_originals(Formats& formats) {
  const auto promote = [&](Format original, Format usual, Format rival) {
    if (!formats.contains(original) || formats.contains(usual)) return;
    if (formats.contains(rival) && formats[rival].size() > formats[original].size()) return;
    formats[usual] = std::move(formats.extract(original).mapped());
  };
  if (!formats.contains(Format::kArray)) promote(Format::kApplicationFile, Format::kTable, Format::kPlainText);
  promote(Format::kDicom, Format::kImage, Format::kArray);
}

bool has_table_of_images(const Formats& formats, const Reading& reading) {
  if (!formats.contains(Format::kTable)) return false;
  if (!reading.images.empty()) return true;
  if (!reading.guesses() || !formats.contains(Format::kImage)) return false;
  const std::vector<Entry>& tables = formats.at(Format::kTable);
  try {
    return tables.size() == 1 && !column_of_images(read_table(tables.front().path, {})).empty();
  } catch (const InputError&) {
    return false;  // It is then a file of another kind than the rest.
  }
}

// The format of most files, among those that can be data. Doubtful ones count only if there are no others.
Format main_format(const Formats& formats) {
  Format best = Format::kDocument;
  int64_t most = 0;
  for (const auto& [format, entries] : formats) {
    const int64_t count = std::ranges::count(entries, false, &Entry::doubtful);
    if (count <= most || format > (most == 0 ? Format::kArchive : Format::kImage)) continue;
    best = format;
    most = count;
  }
  return most > 0 || formats.empty() ? best : formats.begin()->first;
}

void tell_of_unused(Format format, const std::vector<Entry>& entries, const Reading& reading, Listing& listing) {
  const bool tables = listing.format == Format::kTable || listing.format == Format::kPlainText;
  const auto is_note = [](const Entry& entry) {
    return entry.doubtful || is_listed(lower_case(entry.path.stem().string()), " source sources about citation info ");
  };
  const bool notes = format == Format::kPlainText && (!tables || std::ranges::all_of(entries, is_note));
  Names names;
  for (const Entry& entry : entries) names.push_back(names.empty() ? entry.path : entry.path.filename());
  if (format == Format::kDocument || notes) {
    listing.notes.push_back(
        fmt::format("these files are not taken for data: {}; data.files would choose others", first_few(names, 3)));
    return;
  }
  listing.warnings.push_back(
      fmt::format("files of another kind than the rest are not used: {}{}", first_few(names, 3),
                  reading.needs_labels() ? ". Choose the files with data.files or data.exclude" : ""));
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

Listing choose_files(const fs::path& root, const Reading& reading) {
  Formats formats = by_format(root, reading);
  if (reading.rules > 1) promote_originals(formats);
  Listing listing{.format = main_format(formats)};
  if (has_table_of_images(formats, reading)) {
    listing.format = Format::kTable;
    listing.images = std::move(formats[Format::kImage]);
    for (const Format named : {Format::kImage, Format::kDicom, Format::kOther}) formats.erase(named);
  }
  listing.files = std::move(formats[listing.format]);
  formats.erase(listing.format);
  if (std::ranges::all_of(listing.files, &Entry::doubtful)) {
    for (Entry& entry : listing.files) entry.doubtful = false;
  }
  for (const auto& [format, entries] : formats) tell_of_unused(format, entries, reading, listing);
  return listing;
}

}  // namespace medley
