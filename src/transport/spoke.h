#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "transport/link.h"

namespace medley {

/// A site's side of its link to a Hub. A thread of its own dials, beats, and dials again with back-off, whatever the
/// site is busy with. One other thread takes the requests and answers them.
class Spoke : Reader {
 public:
  struct Settings {
    Route route;
    std::string instance;            ///< Tells a restart of this site from a second process with the same certificate.
    LinkLimits limits;               ///< The server sets the chunks and the heartbeat.
    double patience_seconds = 3600;  ///< How long to go on dialling.
    bool dial_once = false;          ///< Have no patience until the server has answered.
    /// Called each time that a reply would leave, be it again after a lost link. What it throws ends the site.
    std::function<void(const Parcel&)> before_sending;
  };

  struct Request {
    Parcel parcel;
    bool wants_reply = false;
    uint64_t number = 0;
    uint64_t rewinds = 0;  ///< How many came before it.
    std::string epoch;     ///< Names the server's process, within which numbers are not given twice.
  };

  /// Throws InputError if the kit's certificates are not good.
  Spoke(Kit kit, Settings settings, Ledger& ledger, Report report);
  Spoke(const Spoke&) = delete;
  Spoke& operator=(const Spoke&) = delete;
  ~Spoke() override = default;

  /// Waits for the next request. Throws InputError if either side refuses the other, Unreachable when patience runs
  /// out, RunError if the federation fails, and Interrupted if the user stops us.
  Request next();
  /// Sends the reply, now or once the link is back. Throws RunError if it is past the limit.
  void answer(const Request& request, Parcel reply);
  /// Returns once the server has hung up, so that the last reply is not cut off.
  void leave();

 private:
  void on_frame(std::string_view bytes) noexcept override;
  void on_end(const Ending& ending) noexcept override;
  void welcome(const Json& terms);
  void take_in(const Frame& frame);
  void send_reply();
  void fail(std::exception_ptr failure);
  void keep_dialling(const std::stop_token& stop);
  Ending converse(const std::stop_token& stop);

  const Kit kit_;
  Settings settings_;
  Ledger& ledger_;
  Report report_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Pipe* pipe_ = nullptr;
  bool welcomed_ = false;  // on this pipe
  bool leaving_ = false;
  std::optional<Ending> ending_;
  Heartbeat pulse_;
  Assembler assembler_;
  std::exception_ptr failure_;

  std::string epoch_;
  uint64_t position_ = 0;  // the number of the last request that came whole
  uint64_t rewinds_ = 0;
  std::deque<Request> inbox_;
  int64_t inbox_bytes_ = 0;
  std::optional<std::pair<uint64_t, Parcel>> last_reply_;

  std::jthread dialler_;  // Last, so that it ends before the rest is destroyed.
};

/// The server did not answer in time.
class Unreachable : public RunError {
 public:
  using RunError::RunError;
};

/// Asks a server how it stands, without joining. Throws as Spoke::next() does.
Json ask_status(const Kit& kit, const Route& route, double seconds);
/// Tells a server why this site is leaving, if it can be reached at once. Returns whether it was.
bool tell_of_leaving(const Kit& kit, const Route& route, const std::string& instance, Leaving reason);

}  // namespace medley
