#include "data/images/image_table.h"

#include <fstream>
#include <map>

#include "core/text.h"
#include "data/images/image_folder.h"
#include "formats/images/dicom.h"

namespace medley {
namespace {

bool holds_image(const fs::path& file) {
  std::error_code unreadable;
  if (!fs::is_regular_file(file, unreadable)) return false;
  std::string start(256, 0);
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return is_image_name(lower_case(file.filename().string())) || is_dicom(start);
}

fs::path folder_of(const TableFile& table) { return fs::absolute(table.where).parent_path(); }

}  // namespace

std::string column_of_images(const TableFile& table) {
  for (const Column& column : table.columns) {
    const std::string name = lower_case(column[0]);
    if (is_image_name(name) || is_dicom_name(name) || holds_image(folder_of(table) / column[0])) return column.name;
  }
  return "";
}

std::vector<fs::path> images_named_in(const TableFile& table, const std::string& column) {
  const Column& cells = table.at(column, "data.images");
  const fs::path folder = folder_of(table);
  std::multimap<std::string, fs::path> by_name;
  std::vector<fs::path> files;
  for (size_t row = 0; row < table.rows(); ++row) {
    std::string cell(cells[row]);
    std::ranges::replace(cell, '\\', '/');
    if (std::error_code unreadable; fs::is_regular_file(folder / cell, unreadable)) {
      files.push_back(folder / cell);
      continue;
    }
    for (const Entry& entry : by_name.empty() ? list_files(folder) : std::vector<Entry>()) {
      by_name.emplace(entry.path.filename(), entry.path);
      if (entry.path.has_extension()) by_name.emplace(entry.path.stem(), entry.path);
    }
    if (const size_t count = by_name.count(cell); count != 1) {
      throw InputError(R"({}:{}: "{:.200}" in column "{}" names {} under {}. data.images must give each row's image)",
                       table.where, table.lines[row], cell, cells.name, count == 0 ? "no file" : "several files",
                       folder.string());
    }
    files.push_back(by_name.find(cell)->second);
  }
  return files;
}

}  // namespace medley
