// All that a party decodes of what a peer sends: frames, the messages in them, and the JSON in those.
#include "core/schema.h"
#include "federation/wire/codec.h"
#include "fuzz/target.h"  // sources: transport/frames.cpp transport/link.cpp federation/wire/codec.cpp core/schema.cpp
#include "transport/link.h"

namespace medley::fuzz {
namespace {

constexpr int64_t kLimit = 1 << 20;

Arrays some_fields() {
  return {{"labels", Array::from<int64_t>({0, 3})},
          {"means", Array::from<float>({1, 2})},
          {"held", Array::from<bool>({true})}};
}

// Frames, each behind its length in two bytes.
std::string stream_of(const std::vector<Piece>& pieces) {
  std::string stream;
  for (const Piece& piece : pieces) {
    const size_t size = piece.head.size() + piece.chunk.size();
    stream += {static_cast<char>(size), static_cast<char>(size >> 8U)};
    stream.append(piece.head).append(piece.chunk);
  }
  return stream;
}

Seeds streams() {
  const auto reply = [](size_t size) {
    return stream_of(cut({Envelope::Kind::kReply, 2, "round 1 train"}, std::make_shared<const std::string>(size, 'x')));
  };
  const std::string hello = stream_of(cut_json(Envelope::Kind::kHello, {{"instance", "a"}, {"position", {1, 2.5}}}));
  return {hello + reply(0), reply(3) + reply(5), reply(kLeastChunkBytes + 1)};
}

void read_stream(std::string_view stream) {
  Assembler assembler;
  while (stream.size() >= 2) {
    const size_t size = static_cast<uint8_t>(stream[0]) + size_t{256} * static_cast<uint8_t>(stream[1]);
    const std::string_view bytes = stream.substr(2, size);
    stream.remove_prefix(2 + bytes.size());
    const Frame frame = Frame::parse(bytes);
    const std::optional<std::string> whole = assembler.add(frame, frame.total <= kLimit);
    if (whole && whole->size() != frame.total) throw std::logic_error("a message has another size than it claimed");
    if (whole && frame.envelope.kind == Envelope::Kind::kHello) parse_peer_json(*whole, kLimit);
  }
}

void read_reply(std::string_view bytes) {
  const wire::Response response = wire::view_response(std::string(bytes));
  if (response.up.empty()) return;
  for (const auto& [name, array] : response.up) array.all_finite();
  check_message(response.up,
                {{"labels", Content::kLabels, DType::kInt64, {up_to(4)}},
                 {"means", Content::kPrototypes, DType::kFloat32, {up_to(4)}},
                 {"held", Content::kLabels, DType::kBool, {1}}},
                "it");
}

const Target kFrames{"frames", streams, read_stream};
const Target kRequests{"requests", [] { return Seeds{wire::encode(wire::Request{"train", 3, 1, some_fields()})}; },
                       [](std::string_view bytes) {
                         wire::decode_heading(bytes);
                         wire::decode_request(bytes);
                       }};
const Target kReplies{"replies",
                      [] {
                        return Seeds{wire::encode(wire::Response{.up = some_fields()}),
                                     wire::encode(wire::Response{.report = {{wire::kLosses, Array::from<double>({1})}},
                                                                 .skipped = "no"})};
                      },
                      read_reply};

}  // namespace
}  // namespace medley::fuzz
