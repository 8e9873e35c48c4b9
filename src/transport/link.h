// What the two sides of a link, Hub and Spoke, have in common.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "core/versioned.h"
#include "transport/identity/ledger.h"
#include "transport/pipe.h"

namespace medley {

using LinkClock = std::chrono::steady_clock;

/// The time so many seconds from now.
LinkClock::time_point after(double seconds);

struct LinkLimits {
  int64_t chunk_bytes = int64_t{256} << 10U;
  int64_t message_bytes = int64_t{1} << 30U;
  double heartbeat_seconds = 30;  ///< A peer that is silent for so long is taken to be gone.
  int connections = 1024;
  double requests_per_second = 50;  ///< From one party, of all that the server did not ask for.
  int64_t rules = 1;  ///< The version of what the parties send, which both sides must have. See `data.rules`.

  /// Why a message of this size cannot pass, naming the setting; or nothing if it can.
  std::optional<std::string> why_too_large(uint64_t bytes) const;
};

/// Why a site has ended early. It tells the server no more than this, since its own error may quote its data.
enum class Leaving : uint8_t { kDataDisagrees, kCannotJoin, kStopped, kFailed };

/// Something that an operator should know.
struct Event {
  bool warning = false;
  std::string name;  ///< One word, for filtering, such as "joined" or "rejected".
  std::string party;
  std::string text;
};

/// Called from any thread, but never for two events of one link at once.
using Report = std::function<void(const Event&)>;

/// JSON from a peer. Throws BadFrame if it is malformed, longer than `most_bytes` or nested unreasonably deep.
Json parse_peer_json(std::string_view text, int64_t most_bytes);

/// A message of JSON as frames.
std::vector<Piece> cut_json(Envelope::Kind kind, const Json& json);

/// Notices a silent peer, and says when to show that we are alive ourselves.
class Heartbeat {
 public:
  void heard() { heard_ = LinkClock::now(); }
  bool is_silent(double seconds) const { return LinkClock::now() - heard_ > std::chrono::duration<double>(seconds); }
  /// Sends a heartbeat if one is due: four fit into the timeout.
  void beat(Pipe& pipe, double seconds);

 private:
  LinkClock::time_point heard_ = LinkClock::now();
  LinkClock::time_point beaten_ = LinkClock::now();
};

/// How often a link's own thread looks at its clocks, and a wait at whether the user wants to stop.
inline constexpr std::chrono::milliseconds kLinkTick{100};

}  // namespace medley
