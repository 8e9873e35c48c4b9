#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace medley {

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

inline Allowed at_least(double low) { return {.low = low}; }
inline Allowed above(double low) { return {.low = low, .low_excluded = true}; }
inline Allowed between(double low, double high) { return {.low = low, .high = high}; }
inline Allowed one_of(Names names) { return {.names = std::move(names)}; }
/// From 0 up to, but not including, 1.
inline Allowed fraction() { return {.low = 0, .high = 1, .high_excluded = true}; }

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
  Option(const std::string& name, const std::optional<T>& value, const std::string& about, const Allowed& limits = {})
      : Declaration{.key = name,
                    .fallback = value.value_or(T{}),
                    .has_default = value.has_value(),
                    .help = about,
                    .allowed = limits} {}
};

/// An option that names one of an enumeration's values. The first is the default.
template <class Enum>
struct Choice : Option<std::string> {
  Choice(const std::string& name, std::initializer_list<std::pair<const char*, Enum>> choices, const std::string& about)
      : Option(name, choices.begin()->first, about) {
    for (const auto& [word, meaning] : choices) {
      allowed.names.emplace_back(word);
      meanings.push_back(meaning);
    }
  }

  std::vector<Enum> meanings;  ///< In the order of `allowed.names`.
};

}  // namespace medley
