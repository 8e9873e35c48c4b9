#include "transport/frames.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace medley {
namespace {

static_assert(std::endian::native == std::endian::little, "a frame's numbers are little-endian");

#pragma pack(push, 1)
struct Head {
  uint8_t version;
  uint8_t kind;
  uint16_t label_bytes;
  uint64_t number;
  uint64_t total;
  uint64_t offset;
};
#pragma pack(pop)

constexpr size_t kLongestLabel = kMostHeadBytes - sizeof(Head);

bool is_unprintable(char c) { return c < ' ' || c > '~'; }

}  // namespace

std::vector<Piece> cut(const Envelope& envelope, const std::shared_ptr<const std::string>& message,
                       int64_t chunk_bytes) {
  const std::string_view whole = message ? std::string_view(*message) : "";
  std::string label = envelope.label.substr(0, kLongestLabel);
  std::ranges::replace_if(label, is_unprintable, '?');
  std::vector<Piece> pieces;
  for (size_t offset = 0; offset < whole.size() || pieces.empty(); offset += chunk_bytes) {
    const auto head =
        std::bit_cast<std::array<char, sizeof(Head)>>(Head{.version = kProtocolVersion,
                                                           .kind = static_cast<uint8_t>(envelope.kind),
                                                           .label_bytes = static_cast<uint16_t>(label.size()),
                                                           .number = envelope.number,
                                                           .total = whole.size(),
                                                           .offset = offset});
    pieces.push_back({std::string(head.begin(), head.end()) + label, message, whole.substr(offset, chunk_bytes)});
  }
  return pieces;
}

Frame Frame::parse(std::string_view bytes) {
  if (!bytes.empty() && static_cast<uint8_t>(bytes.front()) != kProtocolVersion) {
    throw BadFrame("version {} of the protocol came where version {} is spoken; all parties need the same release",
                   static_cast<uint8_t>(bytes.front()), kProtocolVersion);
  }
  Head head{};
  if (bytes.size() < sizeof head) throw BadFrame("a frame is cut off");
  std::memcpy(&head, bytes.data(), sizeof head);
  bytes.remove_prefix(sizeof head);
  if (head.kind > static_cast<uint8_t>(Envelope::Kind::kReply)) throw BadFrame("a frame is of no known kind");
  const std::string_view label = bytes.substr(0, head.label_bytes);
  if (head.label_bytes > std::min(kLongestLabel, bytes.size()) || std::ranges::any_of(label, is_unprintable)) {
    throw BadFrame("a frame's label is malformed");
  }
  Frame frame{.envelope = {static_cast<Envelope::Kind>(head.kind), head.number, std::string(label)},
              .total = head.total,
              .offset = head.offset,
              .chunk = bytes.substr(label.size())};
  if (frame.offset > frame.total || frame.chunk.size() > frame.total - frame.offset) {
    throw BadFrame("a frame reaches past the end of its message");
  }
  // So the size of a message bounds the number of its frames.
  if (frame.chunk.size() < std::min<uint64_t>(kLeastChunkBytes, frame.total - frame.offset)) {
    throw BadFrame("a frame holds too little of its message");
  }
  return frame;
}

std::optional<std::string> Assembler::add(const Frame& frame, bool keep) {
  if (frame.offset != due_ || (due_ > 0 && (frame.envelope != envelope_ || frame.total != total_))) {
    throw BadFrame("a frame is out of order");
  }
  if (due_ == 0) {
    envelope_ = frame.envelope;
    total_ = frame.total;
    if (keep) message_.emplace().reserve(total_);
  }
  if (!keep) message_.reset();
  if (message_) *message_ += frame.chunk;
  due_ += frame.chunk.size();
  if (due_ < total_) return std::nullopt;
  due_ = 0;
  return std::exchange(message_, std::nullopt);
}

}  // namespace medley
