#include "formats/protobuf/event_file.h"

#include <absl/crc/crc32c.h>
#include <tensorboard.pb.h>

#include <array>
#include <bit>

namespace medley {
namespace {

template <class Unsigned>
std::string little_endian(Unsigned value) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  return {bytes.begin(), bytes.end()};
}

// CRC-32C, masked as TensorFlow's records have it.
std::string masked_checksum(std::string_view bytes) {
  return little_endian(std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + 0xA282EAD8U);
}

std::string record_of(double time, proto::Event& event) {
  event.set_wall_time(time);
  const std::string bytes = event.SerializeAsString();
  const std::string length = little_endian<uint64_t>(bytes.size());
  return length + masked_checksum(length) + bytes + masked_checksum(bytes);
}

}  // namespace

std::string first_events(double time) {
  proto::Event version;
  version.set_file_version("brain.Event:2");
  proto::Event start;
  start.mutable_session_log()->set_status(proto::Event::SessionLog::START);
  return record_of(time, version) + record_of(time, start);
}

std::string scalar_event(double time, int64_t step, const std::vector<std::pair<std::string, float>>& scalars) {
  proto::Event event;
  event.set_step(step);
  for (const auto& [tag, number] : scalars) {
    proto::Event::Scalar& scalar = *event.mutable_summary()->add_scalars();
    scalar.set_tag(tag);
    scalar.set_number(number);
  }
  return record_of(time, event);
}

}  // namespace medley
