// A command as a declaration, from which parsing, help and shell completions all follow.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "medley/medley.h"

namespace medley::cli {

struct Flag {
  std::string name;  ///< "--out", or in capitals a positional argument.
  std::string help;
  std::string value;  ///< What follows an option, such as "DIR". With none, the option is a switch.
  bool required = false;
  bool repeated = false;
  Names choices;                                     ///< If not empty, all that the value may be.
  std::optional<std::pair<int64_t, int64_t>> range;  ///< If set, the value is a whole number within it.

  bool positional() const { return !name.starts_with('-'); }
};

/// What was typed, by the flags' names. It has been checked against their declarations.
class Arguments {
 public:
  explicit Arguments(std::map<std::string, Names> given) : given_(std::move(given)) {}

  bool has(const std::string& flag) const { return given_.contains(flag); }
  /// Empty if the flag was left out.
  std::string text(const std::string& flag) const { return has(flag) ? given_.at(flag).back() : ""; }
  Names all(const std::string& flag) const { return has(flag) ? given_.at(flag) : Names(); }
  std::optional<int64_t> number(const std::string& flag) const;

 private:
  std::map<std::string, Names> given_;
};

/// It prints its results and throws its errors.
struct Command {
  std::string name;  ///< One word, or two as in "data get".
  std::string summary;
  std::vector<Flag> flags;
  std::function<void(const Arguments&, const RunOptions&)> run;
};

using Commands = std::vector<Command>;

/// From CONFIG and --set.
Study study_in(const Arguments& arguments);

// Flags that several commands have. --workers and --device reach a command through its RunOptions.
Flag config_flag();   ///< CONFIG
Flag set_flag();      ///< --set
Flag workers_flag();  ///< --workers
Flag device_flag();   ///< --device

}  // namespace medley::cli
