#include "formats/tables/workbook.h"

#include <map>
#include <pugixml.hpp>
#include <set>

#include "core/text.h"
#include "core/threads/run_context.h"
#include "formats/archive.h"
#include "formats/tables/cells.h"
#include "formats/tables/dates.h"

namespace medley {
namespace {

constexpr int64_t kMaxPartBytes = int64_t{512} << 20U;
constexpr int64_t kMaxSheetRows = 1'048'576;  // Excel's own limit

// Some programs give every element a prefix, such as "x:".
bool is_called(const char* name, std::string_view plain) {
  const std::string_view whole = name;
  return whole.substr(whole.find(':') + 1) == plain;
}

std::vector<pugi::xml_node> children_of(pugi::xml_node parent, std::string_view name) {
  std::vector<pugi::xml_node> found;
  std::ranges::copy_if(parent.children(), std::back_inserter(found),
                       [&](pugi::xml_node node) { return is_called(node.name(), name); });
  return found;
}

pugi::xml_node child_of(pugi::xml_node parent, std::string_view name) {
  return parent.find_child([&](pugi::xml_node node) { return is_called(node.name(), name); });
}

// A string may come in runs of different fonts.
std::string string_in(pugi::xml_node item) {
  std::string text = child_of(item, "t").child_value();
  for (const pugi::xml_node run : children_of(item, "r")) text += child_of(run, "t").child_value();
  return text;
}

// Whether a number format has a day or a year in it, outside its quotes, brackets and escapes.
bool shows_date(std::string_view code) {
  for (size_t at = 0; at < code.size(); ++at) {
    const char c = code[at];
    if (std::string_view("dDyY").find(c) != std::string_view::npos) return true;
    if (c == '\\' || c == '_' || c == '*') ++at;
    if (c == '"' || c == '[') at = std::min(code.find(c == '"' ? '"' : ']', at + 1), code.size());
  }
  return false;
}

// "AB12" is in column 27, counting from 0.
int64_t column_of(std::string_view reference) {
  int64_t column = 0;
  for (const char letter : reference.substr(0, std::min<size_t>(reference.find_first_of("0123456789"), 4)))
    column = 26 * column + (letter - 'A' + 1);
  return column - 1;
}

std::string as_field(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
  if (text.find_first_of("\",;|") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

class Workbook {
 public:
  explicit Workbook(std::filesystem::path file) : file_(std::move(file)), book_(part("xl/workbook.xml")) {
    const pugi::xml_document relations = part("xl/_rels/workbook.xml.rels");
    for (const pugi::xml_node relation : children_of(relations.document_element(), "Relationship")) {
      const std::string target = relation.attribute("Target").value();
      const std::string path = target.starts_with('/') ? target.substr(1) : "xl/" + target;
      const std::string_view type = relation.attribute("Type").value();
      if (type.ends_with("/worksheet")) sheet_parts_[relation.attribute("Id").value()] = path;
      if (type.ends_with("/sharedStrings")) read_strings(part(path));
      if (type.ends_with("/styles")) read_styles(part(path));
    }
  }

  /// The name and the part of each sheet of cells, the hidden ones last.
  std::vector<std::pair<std::string, std::string>> sheets() const {
    std::vector<pugi::xml_node> nodes = children_of(child_of(book_.document_element(), "sheets"), "sheet");
    std::ranges::stable_partition(nodes, [](pugi::xml_node node) {
      return std::string_view(node.attribute("state").as_string("visible")) == "visible";
    });
    std::vector<std::pair<std::string, std::string>> all;
    for (const pugi::xml_node node : nodes) {
      const auto found = sheet_parts_.find(
          node.find_attribute([](pugi::xml_attribute a) { return is_called(a.name(), "id"); }).value());
      if (found != sheet_parts_.end()) all.emplace_back(node.attribute("name").value(), found->second);
    }
    return all;
  }

  std::string text_of(const std::string& sheet_part, TableFile& table) const {
    const pugi::xml_document sheet = part(sheet_part);
    std::map<int64_t, std::map<int64_t, std::string>> rows;
    std::set<int64_t> columns;
    int64_t hidden = 0;
    int64_t number = 0;
    for (const pugi::xml_node row : children_of(child_of(sheet.document_element(), "sheetData"), "row")) {
      check_stop();
      number = row.attribute("r").as_llong(number + 1);
      if (number < 1 || number > kMaxSheetRows) throw InputError("{} is damaged: it has a row {}", table.where, number);
      hidden += row.attribute("hidden").as_bool() ? 1 : 0;
      int64_t column = -1;
      for (const pugi::xml_node cell : children_of(row, "c")) {
        column = cell.attribute("r").empty() ? column + 1 : column_of(cell.attribute("r").value());
        const std::string text = cell_text(cell);
        if (text.empty()) continue;
        rows[number][column] = as_field(text);
        columns.insert(column);
      }
    }
    if (std::ssize(columns) > kMaxColumns || std::ssize(rows) * std::ssize(columns) > kMaxTableBytes)
      throw PastLimit("{} has {} columns, and the limit is {}", table.where, columns.size(), with_commas(kMaxColumns));
    if (hidden > 0) {
      table.warnings.push_back(fmt::format("{} has {} hidden rows, which are used too. data.where would choose rows",
                                           table.where, with_commas(hidden)));
    }
    std::string text;
    number = 1;
    for (const auto& [line, cells] : rows) {
      text.append(line - std::exchange(number, line), '\n');
      for (const int64_t column : columns) (text += cells.contains(column) ? cells.at(column) : "") += '\t';
      text.pop_back();
    }
    return text + '\n';
  }

 private:
  pugi::xml_document part(const std::string& path) const {
    pugi::xml_document document;
    for_each_member(file_, [&](const StoredFile& member) {
      if (member.path != path) return;
      const std::string bytes = member.size > kMaxPartBytes ? "" : member.read(kMaxPartBytes + 1);
      if (std::max(member.size, std::ssize(bytes)) > kMaxPartBytes) {
        throw PastLimit("{} unpacks to over the limit of {}. Save the sheet as CSV", file_.string(),
                        human_bytes(kMaxPartBytes));
      }
      if (!document.load_buffer(bytes.data(), bytes.size(), pugi::parse_default | pugi::parse_ws_pcdata_single))
        document.reset();
    });
    if (document.document_element().empty()) {
      throw InputError("{} is damaged, has a password, or is no Excel workbook: its part {} cannot be read",
                       file_.string(), path);
    }
    return document;
  }

  void read_strings(const pugi::xml_document& strings) {
    for (const pugi::xml_node item : children_of(strings.document_element(), "si")) strings_.push_back(string_in(item));
  }

  void read_styles(const pugi::xml_document& styles) {
    // The built-in formats of dates, by ECMA-376, part 1, 18.8.30.
    std::set<int> dates{14, 15, 16, 17, 22, 27, 28, 29, 30, 31, 36, 50, 51, 54, 57, 58};
    for (const pugi::xml_node format : children_of(child_of(styles.document_element(), "numFmts"), "numFmt")) {
      dates.erase(format.attribute("numFmtId").as_int());
      if (shows_date(format.attribute("formatCode").value())) dates.insert(format.attribute("numFmtId").as_int());
    }
    for (const pugi::xml_node style : children_of(child_of(styles.document_element(), "cellXfs"), "xf"))
      date_styles_.push_back(dates.contains(style.attribute("numFmtId").as_int()));
  }

  std::string cell_text(pugi::xml_node cell) const {
    const std::string_view type = cell.attribute("t").value();
    if (type == "inlineStr") return string_in(child_of(cell, "is"));
    const pugi::xml_node saved = child_of(cell, "v");
    std::string value = saved.child_value();
    if (value.empty() && type != "str" && !child_of(cell, "f").empty()) {
      throw InputError("{}: the formula in {} has no saved result. Open the workbook in a spreadsheet, and save it",
                       file_.string(), cell.attribute("r").value());
    }
    if (value.empty() || type == "str" || type == "e" || type == "d" || type == "b") return value;
    if (type == "s") {
      if (saved.text().as_ullong() < strings_.size()) return strings_[saved.text().as_ullong()];
      throw InputError("{} is damaged: the text of {} is not in it", file_.string(), cell.attribute("r").value());
    }
    const double number = saved.text().as_double();
    const size_t style = cell.attribute("s").as_uint();
    if (style >= date_styles_.size() || !date_styles_[style])
      return fmt::format("{:.15g}", number);  // as Excel shows it
    const bool from_1904 = child_of(book_.document_element(), "workbookPr").attribute("date1904").as_bool();
    return iso_date(number - (from_1904 ? 24'107 : 25'569));
  }

  std::filesystem::path file_;
  pugi::xml_document book_;
  std::map<std::string, std::string> sheet_parts_;  // by the id of their relation
  Names strings_;
  std::vector<bool> date_styles_;
};

}  // namespace

bool is_workbook_name(const std::string& name) { return name.ends_with(".xlsx") || name.ends_with(".xlsm"); }

std::string read_sheet(const std::filesystem::path& file, const TableOptions& options, TableFile& table) {
  const Workbook book(file);
  const auto sheets = book.sheets();
  if (sheets.empty()) throw InputError("{} has no sheet of cells", table.where);
  Names names;
  for (const auto& [name, part] : sheets) names.push_back(name);
  const auto named = std::ranges::find(names, folded(options.sheet), folded);
  if (named != names.end()) return book.text_of(sheets[named - names.begin()].second, table);
  if (!options.sheet.empty() && options.binding)
    throw InputError("{} has no sheet \"{}\" for data.sheet; {}", table.where, options.sheet,
                     suggest(options.sheet, names));
  if (names.size() > 1) {
    table.warnings.push_back(fmt::format("{} has the sheets {}, and only \"{}\" is used; data.sheet would name another",
                                         table.where, first_few(names), names.front()));
  }
  return book.text_of(sheets.front().second, table);
}

}  // namespace medley
