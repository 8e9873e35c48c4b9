#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace medley::test {

struct Outcome {
  int status;  ///< The exit status, or minus the signal that ended it.
  std::string out;
  std::string err;
  int64_t peak_bytes = 0;  ///< Of memory. It is no less than the test itself held when it started the process.
};

struct Launch {
  std::string program = "medley";
  std::vector<std::string> environment;  ///< All of it, as NAME=VALUE, apart from where to find data.
  int64_t max_file_bytes = 0;            ///< If set, writes past this size fail as on a full disk.
};

/// One of our programs, running in a scratch folder. It sees no data sets but those under that folder's home/.
class Process {
 public:
  Process(const Scratch& folder, const std::vector<std::string>& arguments, const Launch& launch = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Returns true once `condition` holds, or false if the process ends first.
  bool await(const std::function<bool()>& condition);
  bool await_error_text(const std::string& text);
  void signal(int number);
  pid_t pid() const { return pid_; }
  Outcome finish();

 private:
  bool reap(int flags);

  Scratch streams_;
  pid_t pid_;
  std::optional<int> status_;
  int64_t peak_bytes_ = 0;
};

inline Outcome run_medley(const Scratch& folder, const std::vector<std::string>& arguments, const Launch& launch = {}) {
  return Process(folder, arguments, launch).finish();
}

inline Json summary_in(const fs::path& run) { return Json::parse(read(run / "summary.json")); }

}  // namespace medley::test
