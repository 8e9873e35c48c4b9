// Rank 0 gives orders, and each order is answered in full before the next, even after a failure. So the ranks are
// always in step, and a comparison can go on to its next run.
#include "federation/ranks.h"

#include <numeric>
#include <queue>

#include "federation/client/local_clients.h"
#include "federation/plan/options.h"
#include "kernels/isa.h"
#include "transport/reply_stream.h"
#include "transport/world.h"

namespace medley {
namespace {

enum Number : uint8_t {
  // Orders.
  kBegin,     // JSON: which run, and how
  kRestore,   // a manifest
  kExchange,  // JSON: for each call its client and which request, and then kAnswer for each request
  kSave,      // JSON: the round
  kDismiss,
  // Answers. A failure stands for all that were still due.
  kAnswer,
  kBadInput,
  kDiverged,
  kInterrupted,
  kFailed,
};

std::string answer_from(World& world, int rank) {
  World::Letter letter = world.receive(rank);
  if (letter.number == kAnswer) return std::move(letter.bytes);
  if (letter.number == kInterrupted) throw Interrupted();
  const std::string text = fmt::format("rank {}: {}", rank, letter.bytes);
  if (letter.number == kBadInput) throw InputError("{}", text);
  if (letter.number == kDiverged) throw Diverged("{}", text);
  throw RunError("{}", text);
}

void answer_failure(World& world, const std::exception& error) {
  Number number = kFailed;
  if (dynamic_cast<const InputError*>(&error) != nullptr) number = kBadInput;
  if (dynamic_cast<const Diverged*>(&error) != nullptr) number = kDiverged;
  if (dynamic_cast<const Interrupted*>(&error) != nullptr) number = kInterrupted;
  const auto* of_torch = dynamic_cast<const c10::Error*>(&error);
  world.send(0, number, of_torch != nullptr ? of_torch->what_without_backtrace() : error.what());
}

// Lets every piece of work be tried, and keeps the first failure.
class Attempts {
 public:
  bool attempt(const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (...) {
      if (!first_) first_ = std::current_exception();
      return false;
    }
  }
  bool failed() const { return first_ != nullptr; }
  void rethrow() const {
    if (first_) std::rethrow_exception(first_);
  }

 private:
  std::exception_ptr first_;
};

// The clients of one rank.
class RankHost {
 public:
  RankHost(const World::Place& place, const Experiment& experiment, const RunFolder& folder, const HostOptions& options)
      : budget_(budget_for(experiment, options, {.memory = place.size_on_node, .cores = place.sharing_cores})),
        folder_(folder.checkpoints()),
        far_(!place.beside_root),
        pool_(experiment, folder_, budget_),
        saved_(experiment.setup.clients) {}

  LocalClients& pool() { return pool_; }
  int threads() const { return pool_.threads(); }
  ReplyStream exchange(std::vector<Call> calls) { return {pool_, std::move(calls), budget_.window}; }

  void restore(const Manifest& manifest) {
    pool_.restore(manifest);
    saved_.assign(manifest.parties.begin() + 1, manifest.parties.end());
  }

  // The client, file and hash of each state that is new.
  Json save(int round) {
    std::vector<SavedState> states = pool_.save(round);
    Json changes = Json::array();
    for (size_t client = 0; client < states.size(); ++client) {
      if (states[client] == saved_[client]) continue;
      if (far_) sync_to_disk(folder_ / states[client].file);  // Rank 0 cannot flush another node's cache.
      changes.push_back({client, states[client].file, states[client].sha256});
    }
    saved_ = std::move(states);
    return changes;
  }

 private:
  Budget budget_;
  fs::path folder_;
  bool far_;
  LocalClients pool_;
  std::vector<SavedState> saved_;
};

class RankClients : public ClientPool {
 public:
  RankClients(World& world, const Experiment& experiment, const RunFolder& folder, const HostOptions& options)
      : world_(world),
        size_(world.place().size),
        own_(world.place(), experiment, folder, options),
        saved_(experiment.setup.clients) {
    std::vector<double> costs(saved_.size());
    for (size_t client = 0; client < costs.size(); ++client) costs[client] = own_.pool().cost(static_cast<int>(client));
    rank_of_ = deal_by_cost(costs, size_);
    const Json run{{"folder", fs::absolute(folder.path()).string()},
                   {"rounds", experiment.config()[options::kRounds]},
                   {"workers", options.workers},
                   {"rebuild", options.rebuild_clients},
                   {"gpu", on_gpu()}};
    const std::vector<uint8_t> bytes = Json::to_cbor(run);  // A path need not be UTF-8.
    order_all(
        kBegin, std::string(bytes.begin(), bytes.end()), [] {}, [&](const std::string& isa) { isas_.insert(isa); });
  }

  std::string describe() const override {
    const std::string mixed =
        fmt::format(" and different CPUs ({}), so bits depend on where clients lie", fmt::join(isas_, ", "));
    return fmt::format("{} ranks with {} each{}", size_, workers_, isas_.size() > 1 ? mixed : "");
  }

  // The server has a thread of its own.
  int threads() const override { return own_.threads() + 1; }

  void restore(const Manifest& manifest) override {
    saved_.assign(manifest.parties.begin() + 1, manifest.parties.end());
    order_all(kRestore, manifest.text(), [&] { own_.restore(manifest); }, [](const std::string& /*nothing*/) {});
  }

  std::vector<SavedState> save(int round) override {
    const auto take = [&](const Json& changes) {
      for (const Json& change : changes) saved_.at(change.at(0)) = {change.at(1), change.at(2)};
    };
    order_all(
        kSave, json_text(round), [&] { take(own_.save(round)); },
        [&](const std::string& text) { take(Json::parse(text)); });
    return saved_;
  }

  void begin_round(int round, const std::vector<int>& cohort, int passes,
                   const std::function<void(double)>& progress) override {
    std::vector<int> here = cohort;
    std::erase_if(here, [&](int client) { return rank_of_[client] != 0; });
    own_.pool().begin_round(round, here, passes, progress);
  }

  void exchange(std::span<const Call> calls, const Receiver& receive) override {
    std::vector<std::vector<Call>> by_rank(size_);
    for (const Call& call : calls) by_rank[rank_of_[call.client]].push_back(call);
    for (int rank = 1; rank < size_; ++rank) send_calls(rank, by_rank[rank]);
    ReplyStream here = own_.exchange(std::move(by_rank[0]));

    Attempts attempts;
    std::vector<bool> failed(size_);
    for (size_t call = 0; call < calls.size(); ++call) {
      const int rank = rank_of_[calls[call].client];
      if (failed[rank] || (rank == 0 && attempts.failed())) continue;
      std::string reply;
      failed[rank] = !attempts.attempt([&] { reply = rank == 0 ? here.next() : answer_from(world_, rank); });
      if (!attempts.failed()) attempts.attempt([&] { receive(call, std::move(reply)); });
    }
    attempts.rethrow();
  }

 private:
  void order_all(Number order, const std::string& bytes, const std::function<void()>& own_part,
                 const std::function<void(const std::string&)>& take) {
    for (int rank = 1; rank < size_; ++rank) world_.send(rank, order, bytes);
    Attempts attempts;
    attempts.attempt(own_part);
    for (int rank = 1; rank < size_; ++rank) attempts.attempt([&] { take(answer_from(world_, rank)); });
    attempts.rethrow();
  }

  // A request that many clients share goes to a rank once.
  void send_calls(int rank, const std::vector<Call>& calls) {
    if (calls.empty()) return;
    std::map<const std::string*, size_t> places;
    std::vector<const std::string*> requests;
    Json list = Json::array();
    for (const Call& call : calls) {
      const auto [place, fresh] = places.emplace(call.request.get(), requests.size());
      if (fresh) requests.push_back(place->first);
      list.push_back({call.client, place->second});
    }
    world_.send(rank, kExchange, json_text(list));
    for (const std::string* request : requests) world_.send(rank, kAnswer, *request);
  }

  World& world_;
  int size_;
  RankHost own_;
  std::string workers_ = own_.pool().describe();
  std::set<std::string> isas_{std::string(kernels::name_of(kernels::active_isa()))};
  std::vector<int> rank_of_;
  std::vector<SavedState> saved_;
};

// A rank other than 0, in one run.
class WorkerRank {
 public:
  WorkerRank(World& world, const Json& run, const Methods& methods)
      : world_(world),
        folder_(RunFolder::join(run.at("folder").get<std::string>())),
        experiment_(folder_.load_experiment(methods, run.at("rounds").get<int64_t>())),
        hosted_(world.place(), experiment_, folder_,
                {.workers = run.at("workers"), .rebuild_clients = run.at("rebuild")}) {
    adopt_numerics(experiment_.config());
  }

  void obey(const World::Letter& order) {
    if (order.number == kExchange) return exchange(Json::parse(order.bytes));
    if (order.number == kSave) return world_.send(0, kAnswer, json_text(hosted_.save(Json::parse(order.bytes))));
    hosted_.restore(parse_manifest(order.bytes, "rank 0's checkpoint"));
    world_.send(0, kAnswer, "");
  }

 private:
  void exchange(const Json& list) {
    std::vector<std::shared_ptr<const std::string>> requests;
    std::vector<Call> calls;
    for (const Json& entry : list) {
      const size_t place = entry.at(1);
      if (place == requests.size()) requests.push_back(std::make_shared<std::string>(world_.receive(0).bytes));
      calls.push_back({.client = entry.at(0), .request = requests.at(place)});
    }
    ReplyStream replies = hosted_.exchange(std::move(calls));
    for (size_t call = 0; call < list.size(); ++call) world_.send(0, kAnswer, replies.next());
  }

  World& world_;
  RunFolder folder_;
  Experiment experiment_;
  RankHost hosted_;
};

}  // namespace

std::vector<int> deal_by_cost(const std::vector<double>& costs, int ranks) {
  std::vector<size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t client) { return costs[client]; });
  using Load = std::pair<double, int>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> lightest;
  for (int rank = 0; rank < ranks; ++rank) lightest.emplace(0, rank);
  std::vector<int> rank_of(costs.size());
  for (const size_t client : order) {
    const auto [load, rank] = lightest.top();
    lightest.pop();
    lightest.emplace(load + costs[client], rank);
    rank_of[client] = rank;
  }
  return rank_of;
}

void dismiss_ranks(World& world) {
  for (int rank = 1; rank < world.place().size; ++rank) world.send(rank, kDismiss, "");
}

void follow_rank_zero(World& world, const Methods& methods) {
  std::unique_ptr<WorkerRank> follower;
  for (World::Letter order = world.receive(0); order.number != kDismiss; order = world.receive(0)) {
    try {
      if (order.number != kBegin) {
        follower->obey(order);
        continue;
      }
      follower.reset();
      const Json run = Json::from_cbor(order.bytes);
      if (run.at("gpu").get<bool>()) use_gpu(world.place().rank_on_node);
      follower = std::make_unique<WorkerRank>(world, run, methods);
      world.send(0, kAnswer, kernels::name_of(kernels::active_isa()));
    } catch (const std::exception& error) {
      answer_failure(world, error);
    }
  }
}

std::unique_ptr<ClientPool> clients_on_ranks(World& world, const Experiment& experiment, const RunFolder& folder,
                                             const HostOptions& options) {
  return std::make_unique<RankClients>(world, experiment, folder, options);
}

}  // namespace medley
