#include "transport/spoke.h"

#include <random>

#include "core/threads/run_context.h"
#include "transport/proxy.h"

namespace medley {
namespace {

using Kind = Envelope::Kind;

[[noreturn]] void throw_for(const Ending& ending, const Kit& kit, const Route& route) {
  switch (ending.kind) {
    case Ending::Kind::kRefused:
      throw InputError("the server refused {}: {}", kit.name(), ending.text);
    case Ending::Kind::kUntrusted:
      throw InputError("{}: {}", route.server.text(), ending.text);
    case Ending::Kind::kStopped:
      throw RunError("the server has stopped the federation: {}", ending.text);
    default:
      throw Unreachable("cannot reach the server at {}{}: {}", route.server.text(), through(route.proxy), ending.text);
  }
}

class StatusReader : public Reader {
 public:
  void on_frame(std::string_view bytes) noexcept override {
    constexpr int64_t kMostBytes = int64_t{4} << 20U;
    const std::scoped_lock lock(mutex);
    try {
      const Frame frame = Frame::parse(bytes);
      if (frame.envelope.kind != Kind::kStatus || frame.total > kMostBytes) throw BadFrame("it sent no status");
      if (const auto text = assembler_.add(frame, true)) status = parse_peer_json(*text, kMostBytes);
    } catch (const std::exception& error) {
      ending = Ending{.text = error.what()};
    }
    changed.notify_all();
  }

  void on_end(const Ending& why) noexcept override {
    const std::scoped_lock lock(mutex);
    if (!ending) ending = why;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::optional<Json> status;
  std::optional<Ending> ending;

 private:
  Assembler assembler_;
};

Json status_in_answer_to(std::vector<Piece> question, const Kit& kit, const Route& route, double seconds) {
  StatusReader reader;
  const std::unique_ptr<Pipe> pipe = dial(kit.credentials(), route, reader);
  pipe->send(std::move(question));
  const LinkClock::time_point deadline = after(seconds);
  std::unique_lock lock(reader.mutex);
  while (!reader.status && !reader.ending && LinkClock::now() < deadline) {
    check_stop();
    reader.changed.wait_for(lock, kLinkTick);
  }
  if (reader.status) return *reader.status;
  throw_for(reader.ending.value_or(Ending{.text = fmt::format("no answer came in {} s", seconds)}), kit, route);
}

}  // namespace

Spoke::Spoke(Kit kit, Settings settings, Ledger& ledger, Report report)
    : kit_(std::move(kit)), settings_(std::move(settings)), ledger_(ledger), report_(std::move(report)) {
  kit_.credentials();
  dialler_ = std::jthread([this](const std::stop_token& stop) {
    try {
      keep_dialling(stop);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      fail(std::current_exception());
    }
  });
}

void Spoke::fail(std::exception_ptr failure) {
  if (!failure_) failure_ = std::move(failure);
  changed_.notify_all();
}

void Spoke::keep_dialling(const std::stop_token& stop) {
  constexpr double kFirstPause = 0.1;
  constexpr double kLongestPause = 15;
  std::minstd_rand jitter(std::random_device{}());  // so that sites do not all come back at once
  double pause = kFirstPause;
  LinkClock::time_point give_up = after(settings_.dial_once ? 0 : settings_.patience_seconds);
  std::string told;
  while (true) {
    const Ending ending = converse(stop);
    std::unique_lock lock(mutex_);
    if (stop.stop_requested() || failure_) return;
    if (std::exchange(welcomed_, false)) {
      pause = kFirstPause;
      give_up = after(settings_.patience_seconds);
      told.clear();
    }
    // Once the real server has been met, whoever else answers at its address must not be able to end the site.
    const bool passing =
        ending.kind == Ending::Kind::kLost || (ending.kind == Ending::Kind::kUntrusted && !epoch_.empty());
    if (!passing || leaving_ || LinkClock::now() >= give_up) throw_for(ending, kit_, settings_.route);
    if (std::exchange(told, ending.text) != ending.text) {
      report_({true, "lost", "server",
               fmt::format("no link to {}{} ({}); dialling again", settings_.route.server.text(),
                           through(settings_.route.proxy), ending.text)});
    }
    const double seconds = pause * std::uniform_real_distribution(0.5, 1.0)(jitter);
    changed_.wait_until(lock, stop, std::min(give_up, after(seconds)), [] { return false; });
    if (stop.stop_requested()) return;
    pause = std::min({2 * pause, kLongestPause, settings_.limits.heartbeat_seconds / 2});
  }
}

Ending Spoke::converse(const std::stop_token& stop) {
  {
    const std::scoped_lock lock(mutex_);
    ending_.reset();
    assembler_ = {};
    pulse_ = {};
  }
  // The files are read each time, so that a renewed certificate needs no restart. The pipe outlives the lock.
  const std::unique_ptr<Pipe> pipe = dial(kit_.credentials(), settings_.route, *this);
  std::unique_lock lock(mutex_);
  pipe_ = pipe.get();
  pipe->send(cut_json(Kind::kHello, {{"instance", settings_.instance},
                                     {"epoch", epoch_},
                                     {"position", position_},
                                     {"study", kit_.study},
                                     {"study_sha256", kit_.study_sha256},
                                     {"rules", settings_.limits.rules}}));
  while (!ending_) {
    changed_.wait_for(lock, stop, kLinkTick, [&] { return ending_.has_value(); });
    const double seconds = settings_.limits.heartbeat_seconds;
    if (welcomed_) pulse_.beat(*pipe, seconds);
    if (!ending_ && (pulse_.is_silent(seconds) || stop.stop_requested() || failure_)) {
      ending_ = Ending{.text = fmt::format("it was silent for {} s", seconds)};
    }
  }
  pipe_ = nullptr;
  return *ending_;
}

void Spoke::on_end(const Ending& ending) noexcept {
  const std::scoped_lock lock(mutex_);
  if (!ending_) ending_ = ending;
  changed_.notify_all();
}

void Spoke::on_frame(std::string_view bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  if (ending_ || failure_) return;
  pulse_.heard();
  try {
    const Frame frame = Frame::parse(bytes);
    const Kind kind = frame.envelope.kind;
    if (!welcomed_ && kind == Kind::kWelcome && frame.is_whole() && pipe_ != nullptr) {
      welcome(parse_peer_json(frame.chunk, kLeastChunkBytes));
    } else if (welcomed_ && (kind == Kind::kRequest || kind == Kind::kReplay)) {
      take_in(frame);
    } else if (welcomed_ && kind == Kind::kRewind) {
      ++rewinds_;
      position_ = 0;
      inbox_.clear();
      inbox_bytes_ = 0;
      last_reply_.reset();
    } else if (!welcomed_ || kind != Kind::kHeartbeat) {
      throw BadFrame("a frame came out of turn");
    }
  } catch (const BadFrame& error) {
    fail(std::make_exception_ptr(RunError("refused what the server sent: {}", error.what())));
  } catch (const Json::exception&) {
    fail(std::make_exception_ptr(RunError("refused what the server sent: its welcome is malformed")));
  } catch (...) {
    fail(std::current_exception());
  }
}

void Spoke::welcome(const Json& terms) {
  constexpr double kLongestHeartbeat = 86'400;
  if (const std::string epoch = terms.at("epoch"); epoch != std::exchange(epoch_, epoch)) {
    // Nothing that was asked by an earlier server may be answered to this one, whose numbers begin anew.
    ++rewinds_;
    position_ = 0;
  }
  settings_.limits.chunk_bytes = std::clamp(terms.at("chunk_bytes").get<int64_t>(), kLeastChunkBytes, kMostChunkBytes);
  settings_.limits.heartbeat_seconds = std::clamp(terms.at("heartbeat_seconds").get<double>(), 1.0, kLongestHeartbeat);
  welcomed_ = true;
  report_({false, "joined", "server", fmt::format("{} joined {}", kit_.name(), settings_.route.server.text())});
  if (last_reply_ && terms.at("awaited") == last_reply_->first) send_reply();
}

void Spoke::take_in(const Frame& frame) {
  if (const auto why = settings_.limits.why_too_large(frame.total)) throw BadFrame("{}", *why);
  constexpr int64_t kMostWaiting = 4096;
  if (frame.offset == 0 && (inbox_bytes_ > 2 * settings_.limits.message_bytes || std::ssize(inbox_) > kMostWaiting)) {
    ending_ = Ending{.text = "too many requests are waiting here"};  // The next link goes on from this one.
    return changed_.notify_all();
  }
  std::optional<std::string> whole = assembler_.add(frame, true);
  if (!whole) return;
  Parcel parcel(frame.envelope.label, std::move(*whole));
  ledger_.record(Ledger::Way::kReceived, "server", parcel);
  position_ = frame.envelope.number;
  inbox_bytes_ += std::ssize(*parcel.bytes);
  inbox_.push_back({std::move(parcel), frame.envelope.kind == Kind::kRequest, position_, rewinds_, epoch_});
  changed_.notify_all();
}

void Spoke::send_reply() {
  if (!last_reply_ || !welcomed_ || pipe_ == nullptr) return;
  const auto& [number, reply] = *last_reply_;
  if (settings_.before_sending) settings_.before_sending(reply);
  ledger_.record(Ledger::Way::kSent, "server", reply);
  pipe_->send(cut({Kind::kReply, number, reply.label}, reply.bytes, settings_.limits.chunk_bytes));
}

Spoke::Request Spoke::next() {
  std::unique_lock lock(mutex_);
  while (true) {
    check_stop();
    if (failure_) std::rethrow_exception(failure_);
    if (!inbox_.empty()) break;
    changed_.wait_for(lock, kLinkTick);
  }
  Request request = std::move(inbox_.front());
  inbox_.pop_front();
  inbox_bytes_ -= std::ssize(*request.parcel.bytes);
  return request;
}

void Spoke::answer(const Request& request, Parcel reply) {
  const std::scoped_lock lock(mutex_);
  if (!request.wants_reply || request.rewinds != rewinds_) return;
  if (const auto why = settings_.limits.why_too_large(reply.bytes->size())) {
    throw RunError("{} cannot be sent: {}", reply.label, *why);
  }
  last_reply_.emplace(request.number, std::move(reply));
  send_reply();
}

void Spoke::leave() {
  std::unique_lock lock(mutex_);
  leaving_ = true;
  while (!failure_ && !stop_requested()) changed_.wait_for(lock, kLinkTick);
}

Json ask_status(const Kit& kit, const Route& route, double seconds) {
  return status_in_answer_to(cut({.kind = Kind::kStatus}), kit, route, seconds);
}

bool tell_of_leaving(const Kit& kit, const Route& route, const std::string& instance, Leaving reason) try {
  constexpr double kSeconds = 5;
  RunContext undisturbed;  // The site's own run may have been stopped.
  const RunScope scope(undisturbed);
  const Json notice{{"leaving", static_cast<int>(reason)}, {"study", kit.study}, {"instance", instance}};
  status_in_answer_to(cut_json(Kind::kStatus, notice), kit, route, kSeconds);
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace medley
