#include "data/dictionary/dictionary.h"

#include <cmath>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "core/toml.h"
#include "core/versioned.h"
#include "formats/tables/cells.h"
#include "formats/tables/table.h"

namespace medley {
namespace {

constexpr int64_t kDictionaryFormat = 1;
constexpr int64_t kMaxDictionaryBytes = int64_t{16} << 20U;

const Names kTypeNames{"number", "binary", "category", "date"};  // in ColumnType's order

// One [columns.NAME] table of either file.
class Section {
 public:
  Section(std::string name, const toml::node& node, const std::string& source, const Names& keys)
      : name_(std::move(name)), node_(&node), source_(&source) {
    if (!node.is_table()) refuse(node, fmt::format("it needs a table of its own, as in [columns.{}]", to_toml(name_)));
    for (const auto& [key, value] : *node.as_table()) {
      if (std::ranges::count(keys, key.str()) == 0)
        refuse(value, fmt::format("there is no key \"{:.80}\"; {}", key.str(), suggest(key.str(), keys)));
    }
  }

  const std::string& name() const { return name_; }
  toml::source_position position() const { return node_->source().begin; }
  const toml::node* find(const char* key) const { return node_->as_table()->get(key); }

  [[noreturn]] void refuse(const toml::node& at, std::string_view why) const {
    throw InputError("{}:{}: column \"{:.80}\": {}", *source_, at.source().begin.line, name_, why);
  }
  [[noreturn]] void refuse(const char* key, std::string_view why) const {
    refuse(find(key) != nullptr ? *find(key) : *node_, why);
  }

  // A code may be written with quotes or without.
  std::string text_in(const toml::node& value, std::string_view key) const {
    if (value.is_string()) return value.value_or(std::string());
    if (value.is_integer()) return std::to_string(value.value_or(int64_t{0}));
    if (value.is_boolean()) return value.value_or(false) ? "true" : "false";
    if (!value.is_floating_point()) refuse(value, fmt::format("{} needs text in quotes here", key));
    return fmt::to_string(value.value_or(0.0));
  }

  std::string text(const char* key) const { return find(key) == nullptr ? "" : text_in(*find(key), key); }

  Names list(const char* key) const {
    const toml::node* value = find(key);
    if (value == nullptr) return {};
    if (!value->is_array()) return {text(key)};
    Names all;
    for (const toml::node& item : *value->as_array()) all.push_back(text_in(item, key));
    return all;
  }

  double number(const char* key, double otherwise) const {
    const toml::node* value = find(key);
    if (value == nullptr) return otherwise;
    if (!value->is_number() || !std::isfinite(value->value_or(0.0)))
      refuse(key, fmt::format("{} must be a number", key));
    return value->value_or(0.0);
  }

  std::optional<ValueRange> range() const {
    if (find("range") == nullptr) return std::nullopt;
    const toml::array* ends = find("range")->as_array();
    const auto end = [&](size_t i) {
      return ends != nullptr && ends->size() == 2 && (*ends)[i].is_number() ? (*ends)[i].value_or(0.0) : NAN;
    };
    if (!(end(0) <= end(1))) refuse("range", "range needs two numbers, the lower first, as in [18, 110] or [0, inf]");
    return ValueRange{end(0), end(1)};
  }

 private:
  std::string name_;
  const toml::node* node_;
  const std::string* source_;
};

// In the order of the file.
std::vector<Section> sections_in(const toml::table& root, const std::string& source, const Names& keys) {
  for (const auto& [key, value] : root) {
    if (key == "format" && !value.is_integer())
      throw InputError("{}:{}: format is a number, with no quotes", source, value.source().begin.line);
    if (key == "format" || (key == "columns" && value.is_table())) continue;
    throw InputError("{}:{}: \"{:.80}\" does not belong here. Each column has a table, such as [columns.age]", source,
                     value.source().begin.line, key.str());
  }
  if (root["format"].value_or(kDictionaryFormat) > kDictionaryFormat)
    throw NewerFormat("{} was written for a later release of medley", source);
  const toml::table* columns = root["columns"].as_table();
  if (columns == nullptr || columns->empty())
    throw InputError("{} names no column. Each has a table, such as [columns.age]", source);
  if (std::ssize(*columns) > kMaxColumns)
    throw PastLimit("{} names more columns than the limit of {}", source, with_commas(kMaxColumns));
  std::vector<Section> sections;
  std::set<std::string> names;
  for (const auto& [key, value] : *columns) {
    const Section& section = sections.emplace_back(std::string(trimmed(key.str())), value, source, keys);
    if (!names.insert(folded(section.name())).second) section.refuse(value, "it is named twice");
  }
  std::ranges::sort(sections, [](const Section& a, const Section& b) { return a.position() < b.position(); });
  return sections;
}

Dictionary::Entry dictionary_entry(const Section& section) {
  const auto type = std::ranges::find(kTypeNames, lower_case(section.text("type")));
  if (type == kTypeNames.end())
    section.refuse("type", fmt::format("its type must be one of {}", fmt::join(kTypeNames, ", ")));
  Dictionary::Entry entry{.name = section.name(),
                          .type = static_cast<ColumnType>(type - kTypeNames.begin()),
                          .unit = section.text("unit"),
                          .range = section.range(),
                          .categories = section.list("categories"),
                          .description = section.text("description")};
  if (entry.range && entry.type != ColumnType::kNumber) section.refuse("range", "only a number has a range");
  if (!entry.categories.empty() && entry.type != ColumnType::kCategory)
    section.refuse("categories", R"(categories need type = "category")");
  std::set<std::string> seen{""};
  for (const std::string& category : entry.categories) {
    if (!seen.emplace(trimmed(category)).second)
      section.refuse("categories", fmt::format("\"{:.80}\" is empty, or comes twice", category));
  }
  return entry;
}

ColumnMapping::Entry mapping_entry(const Section& section) {
  ColumnMapping::Entry entry{.name = section.name(),
                             .from = section.find("from") != nullptr ? section.text("from") : section.name(),
                             .unit = section.text("unit"),
                             .factor = section.number("factor", 1),
                             .offset = section.number("offset", 0),
                             .missing = section.list("missing"),
                             .date_format = section.text("date_format"),
                             .range = section.range(),
                             .states_factor = section.find("factor") != nullptr};
  if (entry.factor == 0) section.refuse("factor", "a factor of 0 would make all values alike");
  if (const toml::node* codes = section.find("codes")) {
    if (!codes->is_table()) section.refuse("codes", R"(codes needs a table, as in { w = "F", m = "M" })");
    for (const auto& [own, common] : *codes->as_table()) {
      if (common.is_table()) section.refuse(common, R"(a code with a dot needs quotes, as in { "1.5" = "mild" })");
      entry.codes.emplace_back(own.str(), section.text_in(common, "a code"));
    }
  }
  if (std::ranges::count(std::array{entry.converts(), !entry.codes.empty(), !entry.date_format.empty()}, true) > 1)
    section.refuse("codes", "it can have only one of codes, date_format, and a factor or an offset");
  return entry;
}

std::string key_for(const std::string& name) {
  const auto is_bare = [](unsigned char c) { return c < 0x80 && (std::isalnum(c) != 0 || c == '_' || c == '-'); };
  return !name.empty() && std::ranges::all_of(name, is_bare) ? name : to_toml(name);
}

}  // namespace

Dictionary Dictionary::parse(std::string_view toml, const std::string& source) {
  const toml::table root = parse_toml(toml, source);
  Dictionary dictionary;
  for (const Section& section : sections_in(root, source, {"type", "unit", "range", "categories", "description"}))
    dictionary.add(dictionary_entry(section));
  return dictionary;
}

Dictionary Dictionary::read(const fs::path& file) {
  return parse(decode_text(read_file(file, kMaxDictionaryBytes)), file.string());
}

std::string Dictionary::text() const {
  constexpr size_t kLongestList = 100;
  std::string text = fmt::format(
      "# What each column must hold at every site. Fill in the units, and check the ranges and the categories.\n"
      "format = {}\n",
      kDictionaryFormat);
  for (const Entry& entry : columns) {
    text += fmt::format("\n[columns.{}]\ntype = \"{}\"\n", key_for(entry.name),
                        kTypeNames[static_cast<size_t>(entry.type)]);
    if (entry.type == ColumnType::kNumber || !entry.unit.empty())
      text += fmt::format("unit = {}\n", to_toml(entry.unit));
    if (!entry.description.empty()) text += fmt::format("description = {}\n", to_toml(entry.description));
    if (entry.range) text += fmt::format("range = [{}, {}]\n", entry.range->low, entry.range->high);
    if (entry.categories.empty()) continue;
    std::string list = to_toml(entry.categories);
    if (list.size() > kLongestList) {
      list = "[\n";
      for (const std::string& category : entry.categories) list += fmt::format("  {},\n", to_toml(category));
      list += ']';
    }
    text += fmt::format("categories = {}\n", list);
  }
  return text;
}

const Dictionary::Entry* Dictionary::find(std::string_view name) const {
  const auto found = places_.find(folded(trimmed(name)));
  return found == places_.end() ? nullptr : &columns[found->second];
}

void Dictionary::add(Entry entry) {
  if (places_.try_emplace(folded(entry.name), columns.size()).second) columns.push_back(std::move(entry));
}

ColumnMapping ColumnMapping::parse(std::string_view toml, const std::string& source) {
  const toml::table root = parse_toml(toml, source);
  ColumnMapping mapping{.source = source, .toml = std::string(toml)};
  for (const Section& section :
       sections_in(root, source, {"from", "unit", "factor", "offset", "codes", "missing", "date_format", "range"}))
    mapping.columns.push_back(mapping_entry(section));
  return mapping;
}

ColumnMapping ColumnMapping::read(const fs::path& file) {
  return parse(decode_text(read_file(file, kMaxDictionaryBytes)), file.string());
}

const ColumnMapping::Entry* ColumnMapping::find(std::string_view name) const {
  const auto found =
      std::ranges::find(columns, folded(trimmed(name)), [](const Entry& entry) { return folded(entry.name); });
  return found == columns.end() ? nullptr : &*found;
}

}  // namespace medley
