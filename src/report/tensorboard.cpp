// An event file is a series of checksummed records, each a protobuf message `tensorflow.Event`. The few fields that we
// need are encoded here, which keeps Protobuf an optional dependency.
#include "report/tensorboard.h"

#include <array>
#include <bit>
#include <chrono>

namespace medley {
namespace {

constexpr std::string_view kPrefix = "events.out.tfevents.";

// The numbers of fields in TensorBoard's event.proto and summary.proto.
constexpr int kEventWallTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventFileVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueNumber = 2;
constexpr int kSessionStatus = 1;
constexpr int kStatusStart = 1;

template <class Unsigned>
std::string little_endian(Unsigned value) {
  std::string bytes;
  for (size_t i = 0; i < sizeof(value); ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string whole_field(int field, uint64_t value) { return varint(field << 3) + varint(value); }
std::string double_field(int field, double value) {
  return varint(field << 3 | 1) + little_endian(std::bit_cast<uint64_t>(value));
}
std::string bytes_field(int field, const std::string& value) {
  return varint(field << 3 | 2) + varint(value.size()) + value;
}
std::string float_field(int field, float value) {
  return varint(field << 3 | 5) + little_endian(std::bit_cast<uint32_t>(value));
}

// CRC-32C, masked as TensorFlow's records have it.
std::string checksum(std::string_view bytes) {
  static constexpr std::array kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1U) ^ ((table[byte] & 1U) * 0x82F63B78U);
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = kTable[(crc ^ static_cast<uint8_t>(byte)) & 0xFFU] ^ (crc >> 8U);
  return little_endian(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string record(double time, const std::string& fields) {
  const std::string event = double_field(kEventWallTime, time) + fields;
  const std::string length = little_endian<uint64_t>(event.size());
  return length + checksum(length) + event + checksum(event);
}

void add_scalars(const std::string& tag, const Json& value, std::string& summary) {
  if (value.is_number()) {
    summary += bytes_field(kSummaryValue, bytes_field(kValueTag, tag) + float_field(kValueNumber, value.get<float>()));
  } else if (value.is_object()) {
    for (const auto& [key, member] : value.items()) add_scalars(fmt::format("{}/{}", tag, key), member, summary);
  }
}

std::string record_of_round(double time, const Json& line) {
  std::string summary;
  for (const auto& [key, value] : line.items()) {
    if (key != "format" && key != "round") add_scalars(key, value, summary);
  }
  return record(time, whole_field(kEventStep, line.at("round")) + bytes_field(kEventSummary, summary));
}

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace

EventLog::EventLog(const fs::path& run_folder, const std::vector<Json>& lines_so_far) {
  const fs::path folder = run_folder / "tensorboard";
  fs::create_directories(folder);
  // A TensorBoard that is already watching moves on to a file with a later name, and drops what it has at a "start".
  // It stalls if the file that it was reading is gone, so that one is only emptied.
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with(kPrefix)) fs::resize_file(entry, 0);
  }
  double time = now();
  file_ = folder / fmt::format("{}{:.6f}.medley", kPrefix, time);
  for (const Json& line : lines_so_far) time -= line.value("seconds", 0.0);
  std::string records = record(time, bytes_field(kEventFileVersion, "brain.Event:2")) +
                        record(time, bytes_field(kEventSessionLog, whole_field(kSessionStatus, kStatusStart)));
  for (const Json& line : lines_so_far) {
    time += line.value("seconds", 0.0);
    records += record_of_round(time, line);
  }
  OutputFile(file_, OutputFile::Mode::kReplace).write(records);
}

void EventLog::add(const Json& line) {
  OutputFile(file_, OutputFile::Mode::kAppend).write(record_of_round(now(), line));
}

}  // namespace medley
