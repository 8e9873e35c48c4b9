#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace medley {

/// One party's state on disk.
struct SavedState {
  std::string file;  ///< Empty if the party keeps the file itself, or has not changed since it was made.
  std::string sha256;

  bool operator==(const SavedState&) const = default;
};

/// The federation after a round.
struct Manifest {
  int round = 0;
  int64_t metrics_bytes = 0;        ///< How much of metrics.jsonl belongs to the rounds up to this one.
  std::vector<SavedState> parties;  ///< The server, then the clients in order.

  /// The hash of the parties' hashes.
  std::string digest() const;
  std::string text() const;
};

/// Throws InputError, naming `source`, unless the text is a manifest whose entries agree and whose files lie beside it.
Manifest parse_manifest(std::string_view text, std::string_view source);

}  // namespace medley
