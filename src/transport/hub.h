#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "transport/link.h"

namespace medley {

/// The server's side of the links to its sites. Requests to a site are numbered and kept, so that however often the
/// connection breaks, a site gets each once and in order, and one reply to it counts. A site whose process has lost
/// its place gets a prelude, and then again the requests that followed it, for which it sends no replies.
/// One thread uses it.
class Hub {
 public:
  struct Standing {
    bool connected = false;
    bool awaited = false;      ///< Its last request has no answer yet.
    int restarts = 0;          ///< How often it has come back having lost its place.
    bool turned_away = false;  ///< Its data disagrees with the study, and it has not come again.
  };

  struct Answer {
    std::string bytes;
    std::string fault;  ///< If not empty, why the reply was not taken in.
  };

  /// Listens at once. Throws InputError if the kit's certificates are not good, or the address cannot be had.
  Hub(const Kit& kit, const Address& address, const LinkLimits& limits, Ledger& ledger, Report report);
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  ~Hub();

  int port() const;

  /// Forgets the requests so far, and has the site go through `prelude` before any other.
  void rewind(int site, std::vector<Parcel> prelude);
  /// Forgets the requests so far, which the site has all answered. `prelude` is another way to where it now stands.
  void mark(int site, std::vector<Parcel> prelude);
  /// Sends a request, now or when the site comes. Throws RunError if it is past the limit.
  void post(int site, Parcel request);
  /// Returns true once `enough` holds for the sites, or false at `deadline`. Throws Interrupted if the user stops us.
  bool wait(const std::function<bool(std::span<const Standing>)>& enough, LinkClock::time_point deadline);
  /// The answer to a site's last request, if it has come.
  std::optional<Answer> take(int site);

  /// Turns a site away, with the reason. It is free to come again.
  void dismiss(int site, const std::string& why);
  /// Why a site is not connected, in words.
  std::string why_absent(int site) const;
  /// Tells the sites that the federation has failed, so that they do not wait for the server to come back.
  void stop(const std::string& why);
  /// Sets what the status command shows, beside who is connected.
  void publish(const Json& status);

 private:
  class Switchboard;
  std::unique_ptr<Switchboard> board_;
};

}  // namespace medley
