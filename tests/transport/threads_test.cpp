#include "transport/threads.h"

#include <sched.h>

#include <atomic>
#include <latch>
#include <thread>

#include "core/threads/parallel.h"
#include "support/files.h"

namespace medley {
namespace {

using testing::ElementsAre;

std::vector<Call> calls_to(const std::vector<int>& clients) {
  std::vector<Call> calls(clients.size());
  std::ranges::transform(clients, calls.begin(),
                         [](int client) { return Call{client, std::make_shared<std::string>("to")}; });
  return calls;
}

TEST(ThreadTransport, ServesTheLongestFirstAndRepliesInOrder) {
  std::vector<int> served;
  const auto serve = [&](int client, std::string_view request) {
    served.push_back(client);
    return fmt::format("{} {}", request, client);
  };
  std::vector<std::string> replies;
  ThreadTransport(1, serve, [](int client) {
    return client % 3;
  }).exchange(calls_to({0, 1, 2, 4}), [&](size_t call, const std::string& reply) {
    EXPECT_EQ(call, replies.size());
    replies.push_back(reply);
  });
  EXPECT_THAT(served, ElementsAre(2, 1, 4, 0));
  EXPECT_THAT(replies, ElementsAre("to 0", "to 1", "to 2", "to 4"));
}

TEST(ThreadTransport, ServesClientsOfNearlyOneCostInOrder) {
  std::vector<int> served;
  const auto serve = [&](int client, std::string_view) {
    served.push_back(client);
    return std::string();
  };
  ThreadTransport(1, serve, [](int client) {
    return client;
  }).exchange(calls_to({20, 52, 53, 54}), [](size_t, const std::string&) {});
  EXPECT_THAT(served, ElementsAre(52, 53, 54, 20));
}

TEST(ThreadTransport, GoesOnServingWhileAReplyIsReceived) {
  std::latch receiving(1);
  std::latch last_served(1);
  const auto serve = [&](int client, std::string_view) {
    if (client == 1) receiving.wait();
    if (client == 2) last_served.count_down();
    return std::string();
  };
  std::vector<size_t> received;
  ThreadTransport(2, serve, [](int) { return 1; }).exchange(calls_to({0, 1, 2}), [&](size_t call, const std::string&) {
    if (call == 0) receiving.count_down();
    last_served.wait();
    received.push_back(call);
  });
  EXPECT_THAT(received, ElementsAre(0, 1, 2));
}

TEST(ThreadTransport, RunsClientsAtOnceAndPassesOnAFailure) {
  std::latch all_started(3);
  const auto serve = [&](int client, std::string_view) {
    all_started.arrive_and_wait();
    if (client == 1) throw RunError("client 1 broke");
    return std::string();
  };
  ThreadTransport transport(3, serve, [](int) { return 1; });
  EXPECT_THAT([&] { transport.exchange(calls_to({0, 1, 2}), [](size_t, const std::string&) {}); },
              test::refuses<RunError>("client 1 broke"));
}

TEST(ThreadTransport, ReordersOnlyWithinAWindow) {
  std::vector<int> served;
  const auto serve = [&](int client, std::string_view) {
    served.push_back(client);
    return std::string();
  };
  ThreadTransport(1, serve, [](int client) { return client; }, {.window = 2})
      .exchange(calls_to({0, 1, 2, 3, 4}), [](size_t, const std::string&) {});
  EXPECT_THAT(served, ElementsAre(1, 0, 3, 2, 4));
}

TEST(ThreadTransport, RunsNoMoreThanAWindowAheadOfASlowClientThatThenFails) {
  std::atomic<int> served = 0;
  const auto serve = [&](int client, std::string_view) {
    if (client > 0) {
      ++served;
      served.notify_all();
      return std::string();
    }
    served.wait(0);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // Time for the other worker to go too far.
    throw RunError("slow and broken");
  };
  ThreadTransport transport(2, serve, [](int) { return 1; }, {.window = 1});
  EXPECT_THROW(transport.exchange(calls_to({0, 1, 2, 3}), [](size_t, const std::string&) {}), RunError);
  EXPECT_EQ(served, 1);
}

TEST(ThreadTransport, FetchesTheNextClientWhileThisOneWorks) {
  std::atomic<int> fetched = 0;
  const auto serve = [&](int client, std::string_view) {
    if (client < 3) fetched.wait(client);  // It would wait for ever without a fetch.
    EXPECT_EQ(fetched, std::min(client + 1, 3));
    return std::string();
  };
  const auto fetch = [&](int client) {
    fetched = client;
    fetched.notify_all();
  };
  ThreadTransport(1, serve, [](int) { return 1; }, {.fetch = fetch})
      .exchange(calls_to({0, 1, 2, 3}), [](size_t, const std::string&) {});
}

TEST(AvailableCores, FollowTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_cores(), 1);
  }).join();
}

}  // namespace
}  // namespace medley
