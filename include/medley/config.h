// Config keys, each declared once, and the values that a run has for them. docs/config.md lists the built-in ones.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace medley {

namespace fs = std::filesystem;

using Names = std::vector<std::string>;
/// One number, or a list of them.
using Numbers = std::vector<double>;
using Value = std::variant<bool, int64_t, double, std::string, Names, Numbers>;

/// A value as TOML writes it.
std::string to_toml(const Value& value);

/// What an option accepts: a range for numbers, or a list for names.
struct Allowed {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool low_excluded = false;
  bool high_excluded = false;
  Names names;    ///< Empty allows any text.
  Names endings;  ///< Text with one of these endings is a path, and is accepted as typed beside the names.
};

Allowed at_least(double low);
Allowed above(double low);
Allowed between(double low, double high);
Allowed one_of(Names names);
/// From 0 up to, but not including, 1.
Allowed fraction();

/// The one declaration of a config key, from which parsing, checking and the reference page all follow.
struct Declaration {
  std::string key;          ///< With its tables, as in "train.rate".
  Value fallback;           ///< The default. Its type is the option's type.
  bool has_default = true;  ///< If false, the help says what happens when the key is left out.
  std::string help;
  Allowed allowed;

  /// What is accepted, in words: "a whole number from 1 to 100".
  std::string accepts() const;
  /// `value` in the option's own type and spelling. Throws InputError, which the caller places, if it is not accepted.
  Value checked(Value value) const;
};

using Declarations = std::vector<const Declaration*>;

/// An option whose value is a T: bool, int64_t, double, std::string, Names or Numbers. Pass std::nullopt for no
/// default.
template <class T>
struct Option : Declaration {
  Option(std::string_view name, const std::optional<T>& value, std::string_view about, const Allowed& limits);
  Option(std::string_view name, const std::optional<T>& value, std::string_view about);
};

/// An option that names one of an enumeration's values. The first is the default.
template <class Enum>
struct Choice : Option<std::string> {
  [[gnu::noinline]] Choice(std::string_view name, std::initializer_list<std::pair<const char*, Enum>> choices,
                           std::string_view about)
      : Option(name, choices.begin()->first, about) {
    for (const auto& [word, meaning] : choices) {
      allowed.names.emplace_back(word);
      meanings.push_back(meaning);
    }
  }

  std::vector<Enum> meanings;  ///< In the order of `allowed.names`.
};

/// Values for a set of declared options, each checked and each with a record of where it came from. Whatever is wrong
/// with the input is an InputError that names the file and line, the key, and the nearest valid choice.
class Config {
 public:
  explicit Config(std::vector<Declaration> options);

  /// Reads a TOML file. Its values replace earlier ones.
  void read(const std::filesystem::path& file);
  /// Takes from TOML text, called `source` in errors, the keys that have not been given yet.
  void fill(std::string_view toml, const std::string& source);
  /// Applies "KEY=VALUE" from the command line. Text needs no quotes, and a list may be written a,b.
  void assign(std::string_view assignment);
  /// Records a value that the program worked out.
  void set(const Declaration& option, Value value);
  /// The same, unless the option has been given a value.
  void set_default(const Declaration& option, Value value) {
    if (!given(option)) set(option, std::move(value));
  }
  /// Puts an option back to its default.
  void unset(const Declaration& option) { settings_.erase(option.key); }

  template <class T>
  const T& operator[](const Option<T>& option) const {
    return std::get<T>(value_of(option));
  }
  template <class Enum>
  Enum operator[](const Choice<Enum>& option) const {
    const Names& names = option.allowed.names;
    return option.meanings[std::ranges::find(names, name_of(option)) - names.begin()];
  }
  /// A choice as it is spelt.
  const std::string& name_of(const Option<std::string>& option) const { return (*this)[option]; }

  /// Whether the option was given a value, rather than left to its default.
  bool given(const Declaration& option) const;
  /// An option's text as an absolute path. Relative ones start from the file that gave them, or the working folder.
  std::filesystem::path path_of(const Option<std::string>& option) const { return path_of(option, (*this)[option]); }
  /// The same for one entry of a list.
  std::filesystem::path path_of(const Declaration& option, const std::string& text) const;
  /// Throws an InputError about an option's value, saying where it was set.
  [[noreturn]] void refuse(const Declaration& option, std::string_view why) const;

  /// The keys whose values differ between two configs of the same options.
  Names differences(const Config& other) const;
  /// Every option that has a value and that `keep` accepts, as TOML.
  std::string to_toml(const std::function<bool(const Declaration&)>& keep) const;

 private:
  struct Setting {
    Value value;
    std::string origin;
    std::filesystem::path folder;
  };

  const Declaration& declared(const std::string& key) const;
  const Value& value_of(const Declaration& option) const;
  std::map<std::string, Setting> parse(std::string_view toml, const std::string& source) const;

  std::vector<Declaration> options_;
  std::map<std::string, Setting> settings_;
};

}  // namespace medley
