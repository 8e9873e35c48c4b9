// How messages are cut into frames for a link, and put together again. docs/operations.md gives the layout.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "medley/errors.h"

namespace medley {

inline constexpr uint8_t kProtocolVersion = 1;
inline constexpr int64_t kLeastChunkBytes = int64_t{4} << 10U;
inline constexpr int64_t kMostChunkBytes = int64_t{4} << 20U;
inline constexpr int64_t kMostHeadBytes = 28 + 255;

/// A peer sent what the protocol does not allow.
class BadFrame : public RunError {
 public:
  using RunError::RunError;
};

struct Envelope {
  enum class Kind : uint8_t {
    kHello,      ///< A site's first frame.
    kWelcome,    ///< The server's answer.
    kStatus,     ///< In place of a hello, and of its answer.
    kHeartbeat,  ///< Either way.
    kRewind,     ///< The site is to drop the requests that it has not begun.
    kRequest,
    kReplay,  ///< A request that wants no reply.
    kReply,
  };

  Kind kind = Kind::kHeartbeat;
  uint64_t number = 0;  ///< Of a request, or of the request that a reply answers.
  std::string label;    ///< Up to 255 printable ASCII characters.

  bool operator==(const Envelope&) const = default;
};

/// A frame that is to be sent: a head, and a part of a message that it keeps alive.
struct Piece {
  std::string head;
  std::shared_ptr<const std::string> message;
  std::string_view chunk;
};

/// A message as frames, of which there is at least one. `message` may be null if it is empty.
std::vector<Piece> cut(const Envelope& envelope, const std::shared_ptr<const std::string>& message = nullptr,
                       int64_t chunk_bytes = kLeastChunkBytes);

/// A frame that has come.
struct Frame {
  Envelope envelope;
  uint64_t total = 0;   ///< The size that the whole message claims.
  uint64_t offset = 0;  ///< Of the chunk in it.
  std::string_view chunk;

  /// Allocates nothing but the label. Throws BadFrame if the bytes are malformed, or of another version.
  static Frame parse(std::string_view bytes);
  bool is_whole() const { return chunk.size() == total; }
};

/// Joins the frames of one message after another.
class Assembler {
 public:
  /// Returns the message once its last frame has come, unless `keep` was false for any of them. Memory is taken only
  /// for a message that is kept, so hold `total` to a limit first. Throws BadFrame if a frame is out of order.
  std::optional<std::string> add(const Frame& frame, bool keep);

 private:
  Envelope envelope_;
  uint64_t total_ = 0;
  uint64_t due_ = 0;  // the next offset
  std::optional<std::string> message_;
};

}  // namespace medley
