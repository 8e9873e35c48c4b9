#include "transport/link.h"

#include "core/text.h"

namespace medley {
namespace {

// Builds nothing. Json copies by recursion and finds keys by a linear search, so depth and width both need a bound.
class ShapeCheck : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool key(std::string& /*name*/) override { return ++keys_.back() <= kMostKeys; }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr size_t kDeepest = 16;
  static constexpr int kMostKeys = 1000;

  bool enter() {
    keys_.push_back(0);
    return keys_.size() <= kDeepest;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<int> keys_;  // so far, in each object that is open
};

}  // namespace

LinkClock::time_point after(double seconds) {
  return LinkClock::now() + std::chrono::duration_cast<LinkClock::duration>(std::chrono::duration<double>(seconds));
}

std::optional<std::string> LinkLimits::why_too_large(uint64_t bytes) const {
  if (std::cmp_less_equal(bytes, message_bytes)) return std::nullopt;
  return fmt::format("a message of {} bytes is past the limit of {}, which sites.max_message_mib sets", bytes,
                     human_bytes(message_bytes));
}

Json parse_peer_json(std::string_view text, int64_t most_bytes) {
  if (std::ssize(text) > most_bytes)
    throw BadFrame("a message is longer than its limit of {}", human_bytes(most_bytes));
  if (ShapeCheck check; !Json::sax_parse(text, &check)) throw BadFrame("a message is not the JSON that it should be");
  return Json::parse(text);
}

std::vector<Piece> cut_json(Envelope::Kind kind, const Json& json) {
  return cut({.kind = kind}, std::make_shared<const std::string>(json_text(json)));
}

void Heartbeat::beat(Pipe& pipe, double seconds) {
  if (LinkClock::now() - beaten_ < std::chrono::duration<double>(seconds / 4)) return;
  beaten_ = LinkClock::now();
  if (pipe.backlog() == 0) pipe.send(cut({.kind = Envelope::Kind::kHeartbeat}));
}

}  // namespace medley
