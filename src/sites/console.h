#pragma once

#include <memory>
#include <mutex>

#include "core/files.h"
#include "federation/server/round_loop.h"
#include "transport/link.h"

namespace medley::sites {

/// A party's log on standard error, a line for each event, as text or JSON. Any thread may use it.
class Console : public Observer {
 public:
  explicit Console(bool json) : json_(json) {}

  /// From now on, also appends the JSON lines to a file.
  void copy_to(const fs::path& file);
  void tell(const Event& event);
  /// The same in the file alone, for what the user hears of in another way.
  void record(const Event& event);
  Report report();
  /// Warns if the time to renew has come.
  void watch_expiry(const Kit& kit, const Credentials& credentials);

  void note(const std::string& text) override { tell({.name = "note", .text = text}); }
  void warning(const std::string& text) override { tell({.warning = true, .name = "warning", .text = text}); }
  void round_ended(const RoundMetrics& metrics, int rounds) override;

 private:
  bool json_;
  std::mutex mutex_;
  std::unique_ptr<OutputFile> copy_;
};

}  // namespace medley::sites
