#include "medley/config.h"

#include <cstdlib>
#include <ranges>

#include "core/files.h"
#include "core/text.h"
#include "core/toml.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr int64_t kMaxConfigBytes = int64_t{1} << 20U;
constexpr int64_t kMaxDotsInLine = 1000;  // toml++ recurses once for each part of a dotted key

std::optional<Value> value_from(const toml::node& node) {
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* whole = node.as_integer()) return whole->get();
  if (const auto* real = node.as_floating_point()) return real->get();
  if (const auto* text = node.as_string()) return text->get();
  const auto* array = node.as_array();
  if (array == nullptr) return std::nullopt;
  Names names;
  Numbers numbers;
  for (const toml::node& item : *array) {
    if (const auto* text = item.as_string()) names.push_back(text->get());
    if (item.is_number()) numbers.push_back(item.value_or(0.0));
  }
  if (names.size() == array->size()) return names;
  return numbers.size() == array->size() ? std::optional<Value>(numbers) : std::nullopt;
}

Value value_from_command_line(const std::string& text, const Declaration& option) {
  const bool wants_text = std::holds_alternative<std::string>(option.fallback);
  try {
    const bool bare_list = std::holds_alternative<Numbers>(option.fallback) && !text.starts_with('[');
    const toml::table table = toml::parse(bare_list ? "v = [" + text + "]" : "v = " + text);
    const std::optional<Value> value = value_from(*table.get("v"));
    if (value && table.size() == 1 && (!wants_text || std::holds_alternative<std::string>(*value))) return *value;
  } catch (const toml::parse_error&) {  // NOLINT(bugprone-empty-catch): what is not TOML is bare text
  }
  if (!std::holds_alternative<Names>(option.fallback)) return text;
  Names names;
  for (const auto part : std::views::split(text, ',')) names.emplace_back(part.begin(), part.end());
  return names;
}

// What word processors, Windows and other locales do to a line, which the parser's own message would not explain.
std::string_view syntax_hint(std::string_view line) {
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  if (has("“") || has("”") || has("‘") || has("’")) return "; use straight quotes (\")";
  if (has("\u00A0")) return "; the line holds a no-break space";
  if (has("\\")) return "; write paths with / or inside single quotes";
  if (has("{"))
    return R"(; in braces write a = "b", with quotes around a name that has other signs than a to z and digits)";
  if (has(",") && (!has("[") || has(",0"))) return "; write decimals with a point, and no thousands separators";
  if (has("=") && !has("\"")) return "; text needs quotes, and booleans are true and false";
  return "";
}

std::string table_of(const std::string& key) {
  const size_t dot = key.rfind('.');
  return dot == std::string::npos ? "" : key.substr(0, dot);
}

std::string leaf_of(const std::string& key) { return key.substr(key.rfind('.') + 1); }

// Runs `work`, and puts `origin` in front of what it has to complain about.
template <class Work>
void at_origin(const std::string& origin, const Work& work) {
  try {
    work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", origin, error.what());
  }
}

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& source) {
  std::vector<std::string_view> lines;
  for (const auto line : std::views::split(text, '\n')) {
    lines.emplace_back(line.begin(), line.end());
    if (std::ranges::count(line, '.') > kMaxDotsInLine)
      throw InputError("{}:{}: too long a line", source, lines.size());
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const size_t line = error.source().begin.line;
    throw InputError("{}:{}: {}{}", source, line, error.description(),
                     line >= 1 && line <= lines.size() ? syntax_hint(lines[line - 1]) : "");
  }
}

Config::Config(std::vector<Declaration> options) : options_(std::move(options)) {
  for (const Declaration& option : options_) {
    if (&declared(option.key) != &option) throw RunError("the option {} is declared twice", option.key);
  }
}

const Declaration& Config::declared(const std::string& key) const {
  const auto found = std::ranges::find(options_, key, &Declaration::key);
  if (found != options_.end()) return *found;
  // A right name in a wrong table is as common as a misspelling.
  Names all;
  Names same_name;
  for (const Declaration& option : options_) {
    all.push_back(option.key);
    if (leaf_of(option.key) == leaf_of(key) || table_of(option.key) == key) same_name.push_back(option.key);
  }
  throw InputError(R"(unknown key "{:.80}"; did you mean "{}"?)", key,
                   nearest(key, same_name.empty() ? all : same_name));
}

std::map<std::string, Config::Setting> Config::parse(std::string_view toml, const std::string& source) const {
  const toml::table root = parse_toml(toml, source);
  std::map<std::string, Setting> settings;
  std::vector<std::pair<std::string, const toml::table*>> tables{{"", &root}};
  for (size_t next = 0; next < tables.size(); ++next) {
    const auto [prefix, table] = tables[next];
    for (const auto& [name, node] : *table) {
      const std::string key = prefix + std::string(name.str());
      const bool known_table =
          std::ranges::any_of(options_, [&](const Declaration& option) { return option.key.starts_with(key + '.'); });
      if (node.is_table() && (known_table || !node.as_table()->empty())) {
        tables.emplace_back(key + '.', node.as_table());
        continue;
      }
      const std::string origin = fmt::format("{}:{}", source, node.source().begin.line);
      at_origin(origin, [&] {
        const Declaration& option = declared(key);
        const std::optional<Value> value = value_from(node);
        if (!value) throw InputError("{} must be {}", key, option.accepts());
        settings[key] = {.value = option.checked(*value), .origin = origin};
      });
    }
  }
  return settings;
}

void Config::read(const fs::path& file) {
  for (auto& [key, setting] : parse(decode_text(read_file(file, kMaxConfigBytes)), file.string())) {
    setting.folder = file.parent_path();
    settings_[key] = std::move(setting);
  }
}

void Config::fill(std::string_view toml, const std::string& source) { settings_.merge(parse(toml, source)); }

void Config::assign(std::string_view assignment) {
  const std::string origin = fmt::format("--set {}", assignment);
  at_origin(origin, [&] {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) throw InputError("expected KEY=VALUE, as in train.rate=0.01");
    const Declaration& option = declared(std::string(assignment.substr(0, equals)));
    const Value value = value_from_command_line(std::string(assignment.substr(equals + 1)), option);
    settings_[option.key] = {.value = option.checked(value), .origin = origin};
  });
}

void Config::set(const Declaration& option, Value value) {
  Value accepted = declared(option.key).checked(std::move(value));
  settings_[option.key].value = std::move(accepted);
}

const Value& Config::value_of(const Declaration& option) const {
  const auto found = settings_.find(option.key);
  return found == settings_.end() ? declared(option.key).fallback : found->second.value;
}

bool Config::given(const Declaration& option) const { return settings_.contains(option.key); }

fs::path Config::path_of(const Declaration& option, const std::string& text) const {
  const char* home = std::getenv("HOME");
  if (home != nullptr && text.starts_with("~/")) return fs::path(home) / text.substr(2);
  const fs::path folder = given(option) ? settings_.at(option.key).folder : fs::path();
  std::error_code unreadable;  // Whoever opens the path reports that, with more to say.
  const fs::path path = fs::current_path() / folder / text;
  const fs::path tidy = fs::weakly_canonical(path, unreadable);
  return unreadable ? path : tidy;
}

void Config::refuse(const Declaration& option, std::string_view why) const {
  const std::string origin = given(option) ? settings_.at(option.key).origin : "";
  throw InputError("{}{}{} = {}: {}", origin, origin.empty() ? "" : ": ", option.key, medley::to_toml(value_of(option)),
                   why);
}

Names Config::differences(const Config& other) const {
  Names keys;
  for (const Declaration& option : options_) {
    if (value_of(option) != other.value_of(option)) keys.push_back(option.key);
  }
  return keys;
}

std::string Config::to_toml(const std::function<bool(const Declaration&)>& keep) const {
  std::vector<std::pair<std::string, std::string>> tables{{"", ""}};
  for (const Declaration& option : options_) {
    if (!keep(option) || (!option.has_default && !given(option))) continue;
    const std::string name = table_of(option.key);
    auto table = std::ranges::find(tables, name, &std::pair<std::string, std::string>::first);
    if (table == tables.end()) table = tables.emplace(tables.end(), name, fmt::format("\n[{}]\n", name));
    table->second += fmt::format("{} = {}\n", leaf_of(option.key), medley::to_toml(value_of(option)));
  }
  return fmt::to_string(fmt::join(std::views::values(tables), ""));
}

}  // namespace medley
