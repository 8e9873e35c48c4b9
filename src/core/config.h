#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "core/options.h"

namespace medley {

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
