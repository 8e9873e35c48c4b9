#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <limits>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "federation/plan/plan.h"
#include "records/manifest.h"

namespace medley {

/// A client's model and its half of the method.
struct ClientState {
  Model model;
  std::unique_ptr<Client> half;

  static ClientState fresh(const Plan& plan, int client);
  static ClientState restored(const Plan& plan, int client, const Arrays& state);
  /// All that it must remember, sharing memory with it.
  Arrays state() const;
};

/// Where clients are kept.
struct StoreOptions {
  std::filesystem::path folder;                            ///< For their state files.
  int64_t capacity = std::numeric_limits<int64_t>::max();  ///< The bytes that idle clients may take in memory.
};

/// Makes clients on first use, and moves those used longest ago to disk when memory is short. What it spills are a
/// checkpoint's own files, so no state is written twice. Different clients may be used at once. Those of a stateless
/// method are made for each use, and never have a file.
class ClientStore {
 public:
  enum class Use : uint8_t { kRead, kChange };

  ClientStore(const Plan& plan, StoreOptions keeping);

  /// Has a client in memory for the length of `work`.
  void use(int client, Use use, const std::function<void(ClientState&)>& work);
  /// Brings a client back from disk ahead of its use.
  void fetch(int client);

  /// Writes a client's state if it has changed, and hands the file over to the caller's checkpoint. A client that has
  /// never taken a step has no file and no hash.
  SavedState save(int client);
  /// Takes a client to be as a checkpoint in the folder has it.
  void restore(int client, const SavedState& state);
  /// Says which round's checkpoint is the last to have been saved or restored.
  void set_saved_round(int round) { next_round_ = round + 1; }

 private:
  struct Slot {
    std::unique_ptr<ClientState> member;  // null unless it is in memory
    SavedState saved;
    bool spilt = false;    // The file belongs to no checkpoint.
    bool changed = false;  // since the file was written
    bool busy = false;     // A thread has claimed the slot, and it alone may touch the above.
    int64_t bytes = 0;
    std::list<int>::iterator place;  // in idle_, if it is in memory and not busy
  };
  class Claim;

  void use_stateless(int client, Use use, const std::function<void(ClientState&)>& work);
  void write(int client, Slot& slot) const;
  void make_room();

  const Plan& plan_;
  StoreOptions keeping_;
  int next_round_ = 0;

  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<Slot> slots_;
  std::vector<std::optional<Model>> blanks_;  // for each network, shared by stateless clients that are only read
  std::list<int> idle_;                       // longest unused first
  int64_t idle_bytes_ = 0;
  int64_t freed_bytes_ = 0;
};

}  // namespace medley
