// The commands, with their arguments already parsed. Each prints its results and throws its errors.
#pragma once

#include <optional>
#include <string>

#include "runtime/run.h"

namespace medley::cli {

struct Arguments {
  std::string config;
  Names assignments;
  std::string folder;   ///< The run folder, or compare's parent of them.
  std::string earlier;  ///< The run to extend.
  std::string data;
  int workers = 0;  ///< 0 for as many as the process has cores.
  std::string device = "cpu";
  std::optional<int64_t> rounds;
  Names methods;
  int seeds = 1;
  std::string name;  ///< What to list, or the data to get.
  std::string mirror;
};

void run_command(const Arguments& arguments, const Methods& methods);
void resume_command(const Arguments& arguments, const Methods& methods);
void extend_command(const Arguments& arguments, const Methods& methods);
void check_command(const Arguments& arguments, const Methods& methods);
void compare_command(const Arguments& arguments, const Methods& methods);
void list_command(const Arguments& arguments, const Methods& methods);
void data_get_command(const Arguments& arguments, const Methods& methods);

/// Runs an experiment with progress on the terminal. If it stops short, the user is told how to go on.
Json run_on_terminal(const Experiment& experiment, const RunFolder& folder, int workers);

}  // namespace medley::cli
