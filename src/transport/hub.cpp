#include "transport/hub.h"

#include <cmath>
#include <condition_variable>
#include <set>
#include <thread>

#include "core/threads/run_context.h"
#include "transport/presence.h"

namespace medley {
namespace {

using Kind = Envelope::Kind;

// A token bucket that holds two seconds' worth.
class Allowance {
 public:
  bool spend(double per_second) {
    const LinkClock::time_point now = LinkClock::now();
    spent_ =
        std::max(0.0, spent_ - per_second * std::chrono::duration<double>(now - std::exchange(last_, now)).count());
    if (spent_ + 1 > 2 * per_second) return false;
    ++spent_;
    return true;
  }

 private:
  double spent_ = 0;
  LinkClock::time_point last_ = LinkClock::now();
};

}  // namespace

class Hub::Switchboard {
 public:
  Switchboard(const Kit& kit, const Address& address, const LinkLimits& limits, Ledger& ledger, Report report)
      : kit_(kit),
        limits_(limits),
        ledger_(ledger),
        report_(std::move(report)),
        lines_(kit.sites),
        standings_(kit.sites),
        presence_(kit.sites),
        allowances_(kit.sites + 1) {
    const Credentials credentials = kit.credentials();
    trust_ = credentials.trust;
    listener_ = listen(credentials, address, {limits.chunk_bytes + kMostHeadBytes, limits.connections},
                       [this](const auto& pipe, const Caller& caller) { return accept(pipe, caller); });
    watch_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard() {
    end_all({.text = "the server is shutting down"});
    watch_ = {};
    listener_.reset();
  }

 private:
  friend Hub;

  struct Session : Reader {
    Session(Switchboard& owner, std::shared_ptr<AcceptedPipe> its_pipe, Caller who)
        : board(owner), pipe(std::move(its_pipe)), caller(std::move(who)) {}
    void on_frame(std::string_view bytes) noexcept override { board.receive(*this, bytes); }
    void on_end(const Ending& ending) noexcept override { board.forget(*this, ending); }

    Switchboard& board;
    std::shared_ptr<AcceptedPipe> pipe;
    Caller caller;
    int party = Kit::kServerParty;
    std::string name = "a caller";
    std::string instance;  // which of a site's folders it runs in
    bool joined = false;
    bool closed = false;
    Heartbeat pulse;
    Assembler assembler;  // touched only by the session's own calls
  };

  // All that is known of one site. Its requests have the numbers start + 1, start + 2, …
  struct Line {
    uint64_t last() const { return start + requests.size(); }

    Session* session = nullptr;
    std::vector<Parcel> prelude;
    uint64_t start = 1;
    std::vector<Parcel> requests;
    uint64_t answered = 0;
    std::optional<Answer> answer;
  };

  std::shared_ptr<Reader> accept(const std::shared_ptr<AcceptedPipe>& pipe, const Caller& caller) {
    auto session = std::make_shared<Session>(*this, pipe, caller);
    const std::scoped_lock lock(mutex_);
    sessions_.insert(session.get());
    if (farewell_) {
      close(*session, *farewell_);
    } else if (identify(*session)) {
      within_rate(*session);
    }
    return session;
  }

  std::string study_in_words() const { return kit_.study.empty() ? "the first study" : "the study " + kit_.study; }

  // From the certificate alone.
  bool identify(Session& session) {
    try {
      const pki::Identity identity = pki::verify(session.caller.certificates, trust_, "", "its certificate");
      const std::optional<int> party = kit_.party_certified_as(identity.name);
      if (!party && identity.name.ends_with('.' + kit_.federation)) {
        close(session, {.text = fmt::format("it is running {}, in which this site has no part", study_in_words())});
        return false;
      }
      if (!party) throw InputError("its certificate has the name \"{}\", which is no party's here", identity.name);
      session.party = *party;
      session.name = Kit::name_of(*party, kit_.names);
      return true;
    } catch (const Error& error) {
      refuse(session, error.what());
      return false;
    }
  }

  bool within_rate(Session& session) {
    if (allowances_[session.party + 1].spend(limits_.requests_per_second)) return true;
    close(session, {.text = fmt::format("it sent more than {} requests a second, which sites.requests_per_second sets",
                                        limits_.requests_per_second)});
    return false;
  }

  void refuse(Session& session, const std::string& why) {
    report_({true, "refused", session.name,
             fmt::format("refused {} at {}: {}", session.name, session.caller.address, why)});
    if (detach(session)) presence_.left(session.party, "the server refused it: " + why);
    close(session, {.kind = Ending::Kind::kRefused, .text = why});
  }

  bool detach(Session& session) {
    if (!std::exchange(session.joined, false)) return false;
    lines_[session.party].session = nullptr;
    standings_[session.party].connected = false;
    changed_.notify_all();
    return true;
  }

  void close(Session& session, const Ending& ending) {
    if (std::exchange(session.closed, true)) return;
    if (detach(session) && !farewell_) {
      presence_.lost(session.party, ending.text);
      report_({true, "lost", session.name, fmt::format("lost {}: {}", session.name, ending.text)});
    }
    session.pipe->close(ending);
  }

  void end_all(const Ending& ending) {
    const std::scoped_lock lock(mutex_);
    if (!farewell_) farewell_ = ending;
    for (Session* session : sessions_) close(*session, ending);
  }

  void forget(Session& session, const Ending& ending) {
    const std::scoped_lock lock(mutex_);
    close(session, ending);
    sessions_.erase(&session);
  }

  void receive(Session& session, std::string_view bytes) {
    std::unique_lock lock(mutex_);
    const auto relock = [&] {
      if (!lock.owns_lock()) lock.lock();
    };
    if (session.closed) return;
    session.pulse.heard();
    try {
      const Frame frame = Frame::parse(bytes);
      if (session.joined && frame.envelope.kind == Kind::kReply) return receive_reply(session, frame, lock);
      if (!frame.is_whole()) throw BadFrame("a frame came in parts that must come whole");
      if (!within_rate(session) || (session.joined && frame.envelope.kind == Kind::kHeartbeat)) return;
      if (!session.joined && frame.envelope.kind == Kind::kStatus) {
        if (!frame.chunk.empty()) hear_of_leaving(session, parse_peer_json(frame.chunk, kLeastChunkBytes));
        return send_status(session);
      }
      if (session.joined || frame.envelope.kind != Kind::kHello) throw BadFrame("a frame came out of turn");
      greet(session, parse_peer_json(frame.chunk, kLeastChunkBytes));
    } catch (const BadFrame& error) {
      relock();
      refuse(session, error.what());
    } catch (const Json::exception&) {
      refuse(session, "its hello is malformed");
    } catch (...) {  // our own trouble, such as a full disk under the ledger
      relock();
      failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  void hear_of_leaving(const Session& session, const Json& notice) {
    constexpr std::array kReasons{"its data disagrees with the study",
                                  "its settings, its policy or its files keep it from joining",
                                  "its operator stopped it", "it failed; its own log says why"};
    const auto reason = notice.at("leaving").get<size_t>();
    if (session.party == Kit::kServerParty || reason >= kReasons.size() || notice.at("study") != kit_.study) return;
    const Session* joined = lines_[session.party].session;
    if (joined != nullptr && notice.at("instance") != joined->instance) return;
    if (standings_[session.party].turned_away) return;  // The server has said why.
    standings_[session.party].turned_away = static_cast<Leaving>(reason) == Leaving::kDataDisagrees;
    presence_.left(session.party, kReasons[reason]);
    report_({true, "left", session.name, fmt::format("{} has left: {}", session.name, kReasons[reason])});
    changed_.notify_all();
  }

  std::optional<std::string> why_unfit(const Json& hello) const {
    if (hello.value("study_sha256", "") != kit_.study_sha256)
      return fmt::format("the server has other files for {} than the site has approved", study_in_words());
    const int64_t rules = hello.value("rules", 1);
    if (rules == limits_.rules) return std::nullopt;
    return fmt::format(
        "the site works under data.rules = {}, and the server under {}. Upgrade medley, and the kit, at the {}", rules,
        limits_.rules, rules < limits_.rules ? "site" : "server");
  }

  void greet(Session& session, const Json& hello) {
    if (session.party == Kit::kServerParty) return refuse(session, "the server's certificate cannot join as a site");
    // The site's own study may be the next.
    if (hello.value("study", "") != kit_.study) return close(session, {.text = "it is running " + study_in_words()});
    if (const auto why = why_unfit(hello)) {
      presence_.left(session.party, *why);
      return refuse(session, *why);
    }
    session.instance = hello.at("instance");
    const uint64_t position = hello.at("epoch") == epoch_ ? hello.at("position").get<uint64_t>() : 0;
    Line& line = lines_[session.party];
    if (Session* earlier = line.session) {
      if (earlier->instance != session.instance) {
        return refuse(session, fmt::format("{} has already joined, from {}", session.name, earlier->caller.address));
      }
      // Only one process can hold a folder, so the earlier connection is a dead one, unless the folder was copied.
      detach(*earlier);
      close(*earlier, {Ending::Kind::kRefused, session.name + " has joined again, from " + session.caller.address});
    }
    line.session = &session;
    session.joined = standings_[session.party].connected = true;
    standings_[session.party].turned_away = false;
    presence_.came(session.party);
    const bool in_step = line.start <= position && position <= line.last();
    session.pipe->send(cut_json(Kind::kWelcome, {{"epoch", epoch_},
                                                 {"chunk_bytes", limits_.chunk_bytes},
                                                 {"heartbeat_seconds", limits_.heartbeat_seconds},
                                                 {"awaited", in_step && is_awaited(session.party) ? line.last() : 0}}));
    if (!in_step) send_prelude(session.party);
    if (!in_step && line.answered > line.start) ++standings_[session.party].restarts;
    for (uint64_t number = (in_step ? position : line.start) + 1; number <= line.last(); ++number) {
      send_request(session.party, number);
    }
    report_({false, "joined", session.name, fmt::format("{} joined from {}", session.name, session.caller.address)});
    changed_.notify_all();
  }

  bool is_awaited(int site) const { return standings_[site].awaited; }

  void transmit(int site, Kind kind, uint64_t number, const Parcel& parcel) {
    Session* session = lines_[site].session;
    if (session == nullptr) return;
    ledger_.record(Ledger::Way::kSent, session->name, parcel);
    session->pipe->send(cut({kind, number, parcel.label}, parcel.bytes, limits_.chunk_bytes));
  }

  void send_prelude(int site) {
    const Line& line = lines_[site];
    line.session->pipe->send(cut({.kind = Kind::kRewind}));
    for (const Parcel& parcel : line.prelude) transmit(site, Kind::kReplay, 0, parcel);
  }

  void send_request(int site, uint64_t number) {
    const Line& line = lines_[site];
    transmit(site, number == line.last() && is_awaited(site) ? Kind::kRequest : Kind::kReplay, number,
             line.requests[number - line.start - 1]);
  }

  void settle(int site, Answer answer) {
    Line& line = lines_[site];
    line.answered = line.last();
    line.answer = std::move(answer);
    presence_.answered(site);
    standings_[site].awaited = false;
    changed_.notify_all();
  }

  void reject(const Session& session, const std::string& why) {
    report_({true, "rejected", session.name, fmt::format("rejected an upload from {}: {}", session.name, why)});
  }

  void receive_reply(Session& session, const Frame& frame, std::unique_lock<std::mutex>& lock) {
    const int site = session.party;
    const uint64_t number = frame.envelope.number;
    const auto is_wanted = [&] { return session.joined && is_awaited(site) && number == lines_[site].last(); };
    if (frame.offset == 0 && !is_wanted()) {
      reject(session, number == lines_[site].answered ? "it repeats one that has been counted"
                                                      : "it is for another round or step than the one under way");
    } else if (const auto why = limits_.why_too_large(frame.total); why && is_wanted()) {
      reject(session, *why);
      settle(site, {.fault = *why});
    }
    const bool keep = is_wanted();
    if (!keep && !within_rate(session)) return;

    lock.unlock();  // Copying and hashing a large upload need not hold up the other sites.
    std::optional<std::string> whole = session.assembler.add(frame, keep);
    if (!whole) return;
    const auto bytes = std::make_shared<std::string>(std::move(*whole));
    ledger_.record(Ledger::Way::kReceived, session.name, Parcel(frame.envelope.label, bytes));
    lock.lock();
    if (is_wanted()) settle(site, {.bytes = std::move(*bytes)});
  }

  void send_status(Session& session) {
    Json status = status_;
    status["federation"] = kit_.federation;
    if (!kit_.study.empty()) status.update({{"study", kit_.study}, {"study_sha256", kit_.study_sha256}});
    Json& sites = status["sites"] = Json::array();
    const std::vector<bool> late = presence_.late();
    for (int site = 0; site < kit_.sites; ++site) {
      const char* connected = is_awaited(site) ? "working" : "ready";
      Json entry{{"name", Kit::name_of(site, kit_.names)},
                 {"state", standings_[site].connected ? connected : "absent"},
                 {"late", is_awaited(site) && late[site] && !standings_[site].turned_away}};
      if (is_awaited(site)) {
        entry["step"] = lines_[site].requests.back().label;
        entry["seconds"] = std::round(presence_.seconds_awaited(site));
      }
      if (!standings_[site].connected) entry["why"] = presence_.why_absent(site);
      sites.push_back(std::move(entry));
    }
    session.pipe->send(cut_json(Kind::kStatus, status));
    close(session, {.text = "that was the status"});
  }

  // A list that cannot be read leaves the last good one in force.
  bool reread_revocations() {
    std::error_code absent;
    const fs::file_time_type written = fs::last_write_time(kit_.folder / Kit::kRevoked, absent);
    if (absent || written == std::exchange(revocations_written_, written)) return false;
    try {
      trust_.revoked = kit_.trust().revoked;
    } catch (const std::exception& error) {
      report_({true, "revocations", kit_.name(), error.what()});
    }
    return true;
  }

  void watch(const std::stop_token& stop) {
    constexpr double kSecondsBetweenChecks = 600;  // of certificates, which may expire during a session
    LinkClock::time_point next_check = after(kSecondsBetweenChecks);
    std::condition_variable_any nothing;
    std::unique_lock lock(mutex_);
    while (!nothing.wait_for(lock, stop, kLinkTick, [&] { return stop.stop_requested(); })) {
      const bool check = reread_revocations() || LinkClock::now() > next_check;
      if (check) next_check = after(kSecondsBetweenChecks);
      for (Session* session : sessions_) {
        if (check && !session->closed) identify(*session);
        if (session->joined) session->pulse.beat(*session->pipe, limits_.heartbeat_seconds);
        if (!session->pulse.is_silent(limits_.heartbeat_seconds)) continue;
        close(*session, {.text = fmt::format("it was silent for {} s", limits_.heartbeat_seconds)});
        session->pipe->abort();
      }
    }
  }

  const Kit kit_;
  const LinkLimits limits_;
  const std::string epoch_ = random_hex(8);  // Numbers mean nothing to another process.
  Ledger& ledger_;
  Report report_;

  std::mutex mutex_;
  std::condition_variable changed_;
  pki::Trust trust_;
  fs::file_time_type revocations_written_;
  std::set<Session*> sessions_;
  std::vector<Line> lines_;
  std::vector<Standing> standings_;
  Presence presence_;
  std::vector<Allowance> allowances_;  // the server's, and then the sites'
  Json status_ = Json::object();
  std::optional<Ending> farewell_;
  std::exception_ptr failure_;

  std::unique_ptr<Listener> listener_;
  std::jthread watch_;
};

Hub::Hub(const Kit& kit, const Address& address, const LinkLimits& limits, Ledger& ledger, Report report)
    : board_(std::make_unique<Switchboard>(kit, address, limits, ledger, std::move(report))) {}

Hub::~Hub() = default;

int Hub::port() const { return board_->listener_->port(); }

void Hub::rewind(int site, std::vector<Parcel> prelude) {
  const std::scoped_lock lock(board_->mutex_);
  Switchboard::Line& line = board_->lines_[site];
  line = {.session = line.session, .prelude = std::move(prelude), .start = line.last() + 1};
  board_->standings_[site].awaited = false;
  if (line.session == nullptr) return;
  // Requests would otherwise pile up, round after round, for a site that lives and does not read.
  constexpr size_t kMostUnread = 4;
  if (line.session->pipe->backlog() <= kMostUnread) return board_->send_prelude(site);
  Switchboard::Session& session = *line.session;
  board_->close(session, {.text = "it did not read its requests in time"});
  session.pipe->abort();
}

void Hub::mark(int site, std::vector<Parcel> prelude) {
  const std::scoped_lock lock(board_->mutex_);
  Switchboard::Line& line = board_->lines_[site];
  line.start = line.last();
  line.requests.clear();
  line.prelude = std::move(prelude);
}

void Hub::post(int site, Parcel request) {
  if (const auto why = board_->limits_.why_too_large(request.bytes->size())) {
    throw RunError("{} cannot be sent to {}: {}", request.label, Kit::name_of(site, board_->kit_.names), *why);
  }
  const std::scoped_lock lock(board_->mutex_);
  Switchboard::Line& line = board_->lines_[site];
  board_->presence_.asked(site, request.label);
  line.requests.push_back(std::move(request));
  line.answer.reset();
  board_->standings_[site].awaited = true;
  board_->send_request(site, line.last());
}

bool Hub::wait(const std::function<bool(std::span<const Standing>)>& enough, LinkClock::time_point deadline) {
  std::unique_lock lock(board_->mutex_);
  while (true) {
    if (board_->failure_) std::rethrow_exception(board_->failure_);
    if (enough(board_->standings_)) return true;
    check_stop();
    if (LinkClock::now() >= deadline) return false;
    board_->changed_.wait_until(lock, std::min(deadline, LinkClock::now() + kLinkTick));
  }
}

std::optional<Hub::Answer> Hub::take(int site) {
  const std::scoped_lock lock(board_->mutex_);
  return std::exchange(board_->lines_[site].answer, std::nullopt);
}

void Hub::dismiss(int site, const std::string& why) {
  const std::scoped_lock lock(board_->mutex_);
  if (Switchboard::Session* session = board_->lines_[site].session) board_->refuse(*session, why);
  board_->presence_.left(site, "the server turned it away: " + why);
  board_->standings_[site].turned_away = true;
}

std::string Hub::why_absent(int site) const {
  const std::scoped_lock lock(board_->mutex_);
  return board_->presence_.why_absent(site);
}

void Hub::stop(const std::string& why) { board_->end_all({.kind = Ending::Kind::kStopped, .text = why}); }

void Hub::publish(const Json& status) {
  const std::scoped_lock lock(board_->mutex_);
  board_->status_.update(status);
}

}  // namespace medley
