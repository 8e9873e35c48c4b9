// The link between a server and its sites, over real TLS on the loopback address.
#include <poll.h>

#include <atomic>
#include <cstring>

#include "support/kits.h"
#include "transport/hub.h"
#include "transport/spoke.h"

namespace medley {
namespace {

using test::mentions;
using test::refuses;
using testing::ElementsAre;
using Kind = Envelope::Kind;

constexpr double kLongEnough = 120;

std::string joined(const Piece& piece) { return piece.head + std::string(piece.chunk); }

std::string patterned(size_t size) {
  std::string bytes(size, '\0');
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i * i >> 7U);
  return bytes;
}

bool eventually(const std::function<bool()>& condition) {
  for (const auto deadline = after(kLongEnough); LinkClock::now() < deadline;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

TEST(Frames, AnyMessageComesBackWhole) {
  Assembler assembler;
  for (const size_t size : {0, 1, 4095, 4096, 4097, 20'000}) {
    const auto message = std::make_shared<const std::string>(patterned(size));
    std::optional<std::string> whole;
    for (const Piece& piece : cut({Kind::kReply, 7, "a\nb"}, message)) {
      const std::string bytes = joined(piece);
      EXPECT_FALSE(whole);
      EXPECT_EQ(Frame::parse(bytes).envelope, (Envelope{Kind::kReply, 7, "a?b"}));
      whole = assembler.add(Frame::parse(bytes), true);
    }
    EXPECT_EQ(whole, *message);
  }
}

TEST(Frames, MalformedOnesAreRefused) {
  const std::vector<Piece> pieces = cut({Kind::kReply, 1}, std::make_shared<const std::string>(patterned(9000)));
  const std::string first = joined(pieces[0]);
  EXPECT_THAT([&] { Frame::parse(first.substr(0, 20)); }, refuses<BadFrame>("cut off"));
  EXPECT_THAT([&] { Frame::parse(first.substr(0, 100)); }, refuses<BadFrame>("too little"));
  EXPECT_THAT([&] { Frame::parse(joined(pieces[2]) + 'x'); }, refuses<BadFrame>("past the end"));
  EXPECT_THAT([&] { Assembler().add(Frame::parse(joined(pieces[1])), true); }, refuses<BadFrame>("out of order"));
  EXPECT_THROW(parse_peer_json(std::string(100, '[') + std::string(100, ']'), 1000), BadFrame);
}

// Forwards connections on the loopback address to one port there, as an HTTP proxy does, and can cut them.
class Proxy {
 public:
  explicit Proxy(int target) : target_(target) {
    ::listen(port_.descriptor(), 8);
    thread_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        pollfd waiting{.fd = port_.descriptor(), .events = POLLIN};
        if (poll(&waiting, 1, 10) == 1) relay(accept(port_.descriptor(), nullptr, nullptr), stop);
      }
    });
  }

  std::string url() const { return "http://" + port_.address().text(); }

  std::atomic<int> connections = 0;
  std::atomic<int64_t> bytes_until_cut = -1;

 private:
  void relay(int client, const std::stop_token& stop) {
    std::string request;
    for (char c = 0; !request.ends_with("\r\n\r\n") && recv(client, &c, 1, 0) == 1;) request += c;
    EXPECT_THAT(request, testing::StartsWith(fmt::format("CONNECT 127.0.0.1:{} ", target_)));
    const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(target_), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    bool open = connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    const std::string_view established = "HTTP/1.1 200 OK\r\n\r\n";
    send(client, established.data(), established.size(), MSG_NOSIGNAL);
    ++connections;
    std::array<pollfd, 2> ends{{{.fd = client, .events = POLLIN}, {.fd = server, .events = POLLIN}}};
    std::array<char, 16'384> buffer{};
    while (open && !stop.stop_requested() && poll(ends.data(), 2, 10) >= 0) {
      for (size_t from = 0; open && from < 2; ++from) {
        if (ends[from].revents == 0) continue;
        const ssize_t size = recv(ends[from].fd, buffer.data(), buffer.size(), 0);
        const bool cut = bytes_until_cut >= 0 && (bytes_until_cut -= size) < 0;
        open = size > 0 && !cut && send(ends[1 - from].fd, buffer.data(), size, MSG_NOSIGNAL) == size;
      }
    }
    close(client);
    close(server);
  }

  int target_;
  test::ReservedPort port_;
  std::jthread thread_;
};

// A site that sends whatever frames the test writes.
class FaultySite : Reader {
 public:
  FaultySite(const Credentials& credentials, const Address& server, const std::string& proxy = "")
      : pipe_(dial(credentials, {server, proxy}, *this)) {}

  void send(std::vector<Piece> pieces) { pipe_->send(std::move(pieces)); }
  void hello() { send(cut_json(Kind::kHello, {{"instance", "faulty"}, {"epoch", ""}, {"position", 0}})); }
  void reply(uint64_t number, const std::string& bytes) {
    send(cut({Kind::kReply, number}, std::make_shared<const std::string>(bytes)));
  }
  uint64_t next_request() {
    EXPECT_TRUE(eventually([&] { return request_ != 0; }));
    return request_.exchange(0);
  }
  Ending ending() {
    EXPECT_TRUE(eventually([&] { return ended_.load(); }));
    return ending_;
  }

 private:
  void on_frame(std::string_view bytes) noexcept override {
    if (const Frame frame = Frame::parse(bytes); frame.envelope.kind == Kind::kRequest)
      request_ = frame.envelope.number;
  }
  void on_end(const Ending& ending) noexcept override {
    ending_ = ending;
    ended_ = true;
  }

  std::atomic<uint64_t> request_ = 0;
  Ending ending_;
  std::atomic<bool> ended_ = false;
  std::unique_ptr<Pipe> pipe_;
};

class Link : public testing::Test {
 protected:
  void SetUp() override { GRPC_OR_SKIP(); }
  void TearDown() override { hub.reset(); }

  std::function<void(const Parcel&)> before_sending;

  void start() { start(kits.server()); }
  void start(const Kit& kit) {
    hub.reset();
    hub = std::make_unique<Hub>(kit, port.address(), limits, server_ledger, [this](const Event& event) {
      const std::scoped_lock lock(mutex_);
      log_ += event.text + '\n';
    });
  }

  std::unique_ptr<Spoke> join(const Kit& kit, const std::string& instance = "one", const std::string& proxy = "") {
    const Spoke::Settings settings{.route = {port.address(), proxy},
                                   .instance = instance,
                                   .limits = limits,
                                   .patience_seconds = kLongEnough,
                                   .before_sending = before_sending};
    return std::make_unique<Spoke>(kit, settings, site_ledger, [](const Event&) {});
  }

  Hub::Answer answer_of(int site) {
    EXPECT_TRUE(hub->wait([&](auto sites) { return !sites[site].awaited; }, after(kLongEnough)));
    return hub->take(site).value_or(Hub::Answer());
  }

  void await_connected(int site, bool connected = true) {
    EXPECT_TRUE(hub->wait([&](auto sites) { return sites[site].connected == connected; }, after(kLongEnough)));
  }

  // Answers the next request with its own bytes, and returns its label.
  static std::string echo(Spoke& spoke) {
    const Spoke::Request request = spoke.next();
    spoke.answer(request, request.parcel);
    return request.parcel.label;
  }

  std::string log() {
    const std::scoped_lock lock(mutex_);
    return log_;
  }

  test::ReservedPort port;
  test::Kits kits{{.sites = 2, .address = port.address()}};
  Ledger server_ledger{kits.scratch / "server.jsonl"};
  Ledger site_ledger{kits.scratch / "site.jsonl"};
  LinkLimits limits{.chunk_bytes = 64 << 10};
  std::unique_ptr<Hub> hub;

 private:
  std::mutex mutex_;
  std::string log_;
};

TEST_F(Link, CarriesFiveMibInSmallChunksAndBothLedgersAgree) {
  start();
  const auto site = join(kits.site(1));
  const Parcel large("large", patterned(5 << 20));
  hub->post(1, large);
  echo(*site);
  EXPECT_TRUE(answer_of(1).bytes == *large.bytes);
  for (const char* file : {"server.jsonl", "site.jsonl"}) {
    const std::vector<Json> lines = test::read_json_lines(kits.scratch / file);
    ASSERT_EQ(lines.size(), 2U);
    for (const Json& line : lines) EXPECT_EQ(line["sha256"], large.sha256);
  }
}

TEST_F(Link, AMessagePastTheLimitIsRefusedByBothSenderAndReceiver) {
  limits.message_bytes = 1 << 20;
  start();
  const Parcel large("large", patterned((1 << 20) + 1));
  EXPECT_THAT([&] { hub->post(0, large); }, refuses<RunError>("sites.max_message_mib"));
  const auto site = join(kits.site(0));
  hub->post(0, Parcel("small", "x"));
  EXPECT_THAT([&] { site->answer(site->next(), large); }, refuses<RunError>("sites.max_message_mib"));

  FaultySite faulty(kits.site(1).credentials(), port.address());
  faulty.hello();
  hub->post(1, Parcel("small", "x"));
  Piece boast = cut({Kind::kReply, faulty.next_request()}, large.bytes).front();
  const uint64_t exabyte = uint64_t{1} << 60U;
  std::memcpy(&boast.head[12], &exabyte, sizeof exabyte);
  faulty.send({boast});
  EXPECT_THAT(answer_of(1).fault, mentions("sites.max_message_mib"));
  EXPECT_THAT(log(), mentions("rejected an upload from site-1"));
}

TEST_F(Link, AFrameLargerThanAChunkEndsTheStreamBeforeItHasCome) {
  constexpr int64_t kSize = 512 << 20;
  limits.connections = 8;
  start();
  Proxy meter(port.address().port);
  meter.bytes_until_cut = 2 * kSize;
  FaultySite faulty(kits.site(0).credentials(), port.address(), meter.url());
  faulty.hello();
  hub->post(0, Parcel("small", "x"));
  faulty.send(cut({Kind::kReply, faulty.next_request()}, std::make_shared<const std::string>(kSize, 'x'), kSize));
  faulty.ending();
  EXPECT_FALSE(hub->take(0));
  EXPECT_LT(2 * kSize - meter.bytes_until_cut, kSize / 2);
}

TEST_F(Link, AMessageMayBeLargerThanTheQuotaOnBuffers) {
  limits.connections = 8;
  start();
  const auto site = join(kits.site(0));
  await_connected(0);
  hub->post(0, Parcel("huge", std::string(200 << 20, 'x')));
  echo(*site);
  EXPECT_EQ(answer_of(0).bytes.size(), 200U << 20U);
  EXPECT_THAT(log(), testing::Not(mentions("lost")));
}

TEST_F(Link, ARepeatedReplyOrOneForAnotherRoundIsNamedAndNotCounted) {
  start();
  FaultySite faulty(kits.site(0).credentials(), port.address());
  faulty.hello();
  hub->post(0, Parcel("first", "x"));
  const uint64_t first = faulty.next_request();
  faulty.reply(first, "one");
  EXPECT_EQ(answer_of(0).bytes, "one");
  hub->post(0, Parcel("second", "x"));
  const uint64_t second = faulty.next_request();
  faulty.reply(first, "again");
  faulty.reply(second + 1, "early");
  faulty.reply(second, "two");
  EXPECT_EQ(answer_of(0).bytes, "two");
  EXPECT_THAT(log(), mentions("site-0: it repeats", "site-0: it is for another round"));
}

TEST_F(Link, AReplyThatIsSentAgainMustPassThePolicyAgain) {
  start();
  Proxy proxy(port.address().port);
  before_sending = [&](const Parcel& /*reply*/) {
    if (site_ledger.totals().bytes_sent > 0) throw InputError("past max_total_bytes");
  };
  const auto site = join(kits.site(0), "one", proxy.url());
  await_connected(0);
  hub->post(0, Parcel("first", "x"));
  const Spoke::Request request = site->next();
  proxy.bytes_until_cut = 300'000;
  site->answer(request, Parcel("first", patterned(1 << 20)));
  EXPECT_THAT([&] { site->next(); }, test::refuses("max_total_bytes"));
  EXPECT_EQ(site_ledger.totals().bytes_sent, 1 << 20);
}

TEST_F(Link, ThroughAProxyThatBreaksARequestIsHandledAndCountedOnce) {
  start();
  Proxy proxy(port.address().port);
  const auto site = join(kits.site(0), "one", proxy.url());
  await_connected(0);
  const Parcel large("first", patterned(1 << 20));
  proxy.bytes_until_cut = 300'000;  // in the request
  hub->post(0, large);
  const Spoke::Request request = site->next();
  proxy.bytes_until_cut = 300'000;  // in the reply
  site->answer(request, large);
  EXPECT_TRUE(answer_of(0).bytes == *large.bytes);
  EXPECT_GE(proxy.connections, 3);
  hub->post(0, Parcel("second", "x"));
  EXPECT_EQ(echo(*site), "second");
}

TEST_F(Link, ARestartedSiteIsLedBackToWhereItStoodAndRepliesOnlyToTheLast) {
  start();
  auto site = join(kits.site(0));
  hub->rewind(0, {Parcel("old prelude", "")});
  hub->post(0, Parcel("saved", "0"));
  EXPECT_THAT((std::array{echo(*site), echo(*site)}), ElementsAre("old prelude", "saved"));
  answer_of(0);
  hub->mark(0, {Parcel("prelude", "")});
  hub->post(0, Parcel("first", "1"));
  EXPECT_EQ(echo(*site), "first");
  answer_of(0);
  site.reset();
  hub->post(0, Parcel("second", "2"));
  site = join(kits.site(0));
  EXPECT_THAT((std::array{echo(*site), echo(*site), echo(*site)}), ElementsAre("prelude", "first", "second"));
  EXPECT_EQ(answer_of(0).bytes, "2");
  EXPECT_EQ(server_ledger.totals().bytes_received, 3);
}

TEST_F(Link, WhatAnEarlierServerAskedIsNotAnsweredToTheNext) {
  start();
  const auto site = join(kits.site(0));
  hub->post(0, Parcel("old", "old"));
  const Spoke::Request old = site->next();
  start();
  hub->post(0, Parcel("new", "new"));
  const Spoke::Request fresh = site->next();
  ASSERT_EQ(fresh.number, old.number);
  site->answer(old, old.parcel);
  site->answer(fresh, fresh.parcel);
  EXPECT_EQ(answer_of(0).bytes, "new");
}

TEST_F(Link, HeartbeatsKeepABusySiteJoinedAndTheirLackDropsOne) {
  limits.heartbeat_seconds = 2;
  start();
  const auto site = join(kits.site(0));
  FaultySite mute(kits.site(1).credentials(), port.address());
  mute.hello();
  hub->post(0, Parcel("long", "x"));
  const Spoke::Request request = site->next();
  std::this_thread::sleep_for(std::chrono::seconds(10));
  site->answer(request, request.parcel);
  EXPECT_TRUE(hub->wait([](auto sites) { return !sites[0].awaited; }, after(20)));
  EXPECT_THAT(log(),
              testing::AllOf(mentions("lost site-1: it was silent for 2 s"), testing::Not(mentions("lost site-0"))));
  EXPECT_EQ(server_ledger.totals().entries, 2);
}

TEST_F(Link, ASecondProcessOfASiteIsRefusedAndTheFirstStays) {
  start();
  const auto site = join(kits.site(0));
  await_connected(0);
  EXPECT_THAT([&] { join(kits.site(0), "two")->next(); }, refuses("site-0 has already joined"));
  hub->post(0, Parcel("still here", ""));
  EXPECT_EQ(echo(*site), "still here");
}

TEST_F(Link, AnotherVersionOfTheProtocolIsRefusedWithBothNumbers) {
  start();
  FaultySite later(kits.site(0).credentials(), port.address());
  later.send({{.head = "\x02 and whatever follows in it"}});
  EXPECT_EQ(later.ending().kind, Ending::Kind::kRefused);
  EXPECT_THAT(later.ending().text, mentions("version 2", "version 1"));
}

TEST_F(Link, ASiteChecksTheServersNameAndAuthority) {
  const test::Kits named({.sites = 1, .address = {"localhost", port.address().port}});
  start(named.server());  // on 127.0.0.1, which is not the certificate's name
  EXPECT_EQ(ask_status(named.site(0), {named.site(0).address}, kLongEnough)["federation"], named.server().federation);
  EXPECT_THAT([&] { join(named.site(0))->next(); }, refuses("is for the name localhost, and not for 127.0.0.1"));
  start(test::Kits({.sites = 1, .address = port.address()}).server());
  EXPECT_THAT([&] { join(kits.site(0))->next(); }, refuses("the server's certificate is from a foreign authority"));
}

TEST_F(Link, ASiteRefusesAServerWhoseCertificateHasExpired) {
  Credentials stale = kits.server().credentials();
  stale.certificate = test::read(kits.authority().renew("server", test::last_year()));
  const auto listener = listen(stale, port.address(), {.frame_bytes = 1 << 20, .connections = 4}, nullptr);
  EXPECT_THAT([&] { join(kits.site(0))->next(); }, refuses("the server's certificate expired at"));
}

TEST_F(Link, NobodyPassesTheHandshakeWithAnExpiredOrForeignCertificate) {
  start();
  const Credentials good = kits.site(0).credentials();
  EXPECT_TRUE(is_serving(good, {port.address()}, kLongEnough));
  Credentials expired = good;
  expired.certificate = test::read(kits.authority().renew("site-0", test::last_year()));
  Credentials foreign = test::Kits({.sites = 1, .address = port.address()}).site(0).credentials();
  foreign.trust = good.trust;
  for (const Credentials& bad : {expired, foreign}) EXPECT_FALSE(is_serving(bad, {port.address()}, kLongEnough));
}

TEST_F(Link, ACertificateOfTheAuthorityWithAnotherNameIsNoSite) {
  start();
  Credentials other = kits.site(0).credentials();
  const fs::path own = kits.folder() / "authority";
  other.certificate = pki::issue({read_pem(own / Kit::kAuthority), read_secret(own / Kit::kKey)},
                                 pki::public_key_of_key(other.key, "it"), {"printer"}, pki::Period::of_days(1));
  EXPECT_THAT(FaultySite(other, port.address()).ending().text, mentions("has the name \"printer\""));
  EXPECT_THAT([&] { join(kits.server())->next(); }, refuses("cannot join as a site"));
}

TEST_F(Link, RevokingEndsASessionThatIsUnderWay) {
  start();
  const fs::path copy = kits.scratch / "copy";  // which never gets the list
  fs::copy(kits.site(0).folder, copy);
  const auto site = join(Kit::open(copy));
  await_connected(0);
  kits.authority().revoke("site-0");
  EXPECT_THAT([&] { site->next(); }, refuses("the server refused site-0", "has been revoked"));
  EXPECT_THAT([&] { join(Kit::open(copy))->next(); }, refuses("has been revoked"));
}

TEST_F(Link, TheRateOfRequestsAndTheNumberOfConnectionsAreBounded) {
  limits.requests_per_second = 5;
  limits.connections = 1;
  start();
  FaultySite chatty(kits.site(0).credentials(), port.address());
  chatty.hello();
  await_connected(0);
  EXPECT_THAT([&] { ask_status(kits.site(1), {port.address()}, kLongEnough); }, refuses<Unreachable>("cannot reach"));
  for (int i = 0; i < 500; ++i) chatty.send(cut({.kind = Kind::kHeartbeat}));
  EXPECT_THAT(chatty.ending().text, mentions("sites.requests_per_second"));
}

TEST_F(Link, TheStatusShowsWhoIsThereAndAFailureReachesTheSites) {
  start();
  const auto site = join(kits.site(1));
  await_connected(1);
  hub->publish({{"round", 4}});
  const Json status = ask_status(kits.server(), {port.address()}, kLongEnough);
  EXPECT_EQ(status["round"], 4);
  EXPECT_EQ(status["sites"],
            Json::parse(R"([{"name": "site-0", "state": "absent", "late": false, "why": "it has not joined"},
                            {"name": "site-1", "state": "ready", "late": false}])"));
  hub->stop("too few");
  EXPECT_THAT([&] { site->next(); }, refuses<RunError>("stopped the federation: too few"));
}

TEST_F(Link, ASiteGivesUpOnAServerThatNeverComes) {
  Spoke site(kits.site(0), {.route = {port.address()}, .patience_seconds = 0.5}, site_ledger, [](const Event&) {});
  EXPECT_THAT([&] { site.next(); }, refuses<Unreachable>(port.address().text()));
}

}  // namespace
}  // namespace medley
