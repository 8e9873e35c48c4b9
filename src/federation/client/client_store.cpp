#include "federation/client/client_store.h"

#include "core/memory/memory.h"
#include "core/threads/profile.h"
#include "federation/checkpoint/state_files.h"
#include "medley/errors.h"
#include "model/device.h"

namespace medley {
namespace {

// A checkpoint's names for the model's tensors and for the method's own state begin with these.
constexpr const char* kModel = "model";
constexpr const char* kHalf = "method";

int64_t bytes_of(const ClientState& member) {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : member.model.changing_tensors()) bytes += static_cast<int64_t>(tensor.nbytes());
  if (on_gpu()) return 2 * bytes;  // Listing the rest would copy it to the host.
  State own = State::saving();
  member.half->state(own);
  for (const auto& [name, array] : own.arrays()) bytes += std::ssize(array.bytes());
  return bytes;
}

// NaN shows up a method that reads what it has not loaded.
Model blank_model(const Setup& setup, int client) {
  Tensors tensors;
  for (const Parameter& parameter : setup.network_of(client).parameters()) {
    if (parameter.frozen) continue;
    tensors[parameter.name] =
        to_tensor(Array(DType::kFloat32, parameter.shape)).fill_(std::numeric_limits<float>::quiet_NaN());
  }
  return setup.model_of(client, tensors);
}

}  // namespace

ClientState ClientState::fresh(const Plan& plan, int client) {
  return {plan.setup.initial_model(client), plan.method.client(plan.setup)};
}

ClientState ClientState::restored(const Plan& plan, int client, const Arrays& state) {
  Tensors model;
  Tensors half;
  State::restoring(state)(kModel, model)(kHalf, half);
  ClientState member{plan.setup.model_of(client, model), plan.method.client(plan.setup)};
  State own = State::restoring(Message(half).arrays());
  member.half->state(own);
  return member;
}

Arrays ClientState::state() const {
  State own = State::saving();
  half->state(own);
  Tensors tensors = model.changing_tensors();
  Arrays all = State::saving()(kModel, tensors).arrays();
  for (const auto& [name, array] : own.arrays()) all.emplace(fmt::format("{}/{}", kHalf, name), array);
  return all;
}

// The sole right to a slot.
class ClientStore::Claim {
 public:
  // `lock` holds the store's mutex, and is unlocked.
  Claim(ClientStore& store, int client, std::unique_lock<std::mutex> lock)
      : store_(store), client_(client), slot_(store.slots_[client]) {
    store_.released_.wait(lock, [&] { return !slot_.busy; });
    slot_.busy = true;
    if (!slot_.member) return;
    store_.idle_.erase(slot_.place);
    store_.idle_bytes_ -= slot_.bytes;
  }
  Claim(ClientStore& store, int client) : Claim(store, client, std::unique_lock(store.mutex_)) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  ~Claim() {
    const std::scoped_lock lock(store_.mutex_);
    slot_.busy = false;
    if (slot_.member) {
      slot_.place = store_.idle_.insert(store_.idle_.end(), client_);
      store_.idle_bytes_ += slot_.bytes;
    }
    store_.released_.notify_all();
  }

  Slot& slot() const { return slot_; }

 private:
  ClientStore& store_;
  int client_;
  Slot& slot_;
};

ClientStore::ClientStore(const Plan& plan, StoreOptions keeping)
    : plan_(plan), keeping_(std::move(keeping)), slots_(plan.setup.clients), blanks_(plan.setup.networks.size()) {}

void ClientStore::use_stateless(int client, Use use, const std::function<void(ClientState&)>& work) {
  const auto shared_blank = [&] {
    const std::scoped_lock lock(mutex_);
    std::optional<Model>& blank = blanks_[client % blanks_.size()];
    if (!blank) blank = blank_model(plan_.setup, client);
    return *blank;
  };
  const GpuStreamScope lane(client);
  ClientState member{use == Use::kRead ? shared_blank() : blank_model(plan_.setup, client),
                     plan_.method.client(plan_.setup)};
  work(member);
  State own = State::saving();
  member.half->state(own);
  if (own.arrays().empty()) return;
  throw RunError("{} is declared stateless, and its client lists the state \"{}\"", plan_.method.name,
                 own.arrays().begin()->first);
}

void ClientStore::use(int client, Use use, const std::function<void(ClientState&)>& work) {
  const profile::Scope scope(profile::Activity::kClients);
  if (plan_.method.stateless) return use_stateless(client, use, work);
  {
    const Claim claim(*this, client);
    const GpuStreamScope lane(client);
    Slot& slot = claim.slot();
    if (!slot.member) {
      slot.member = std::make_unique<ClientState>(
          slot.saved.file.empty() ? ClientState::fresh(plan_, client)
                                  : ClientState::restored(plan_, client, read_state(keeping_.folder, slot.saved)));
    }
    slot.changed |= use == Use::kChange;
    work(*slot.member);
    slot.bytes = bytes_of(*slot.member);
  }
  make_room();
}

void ClientStore::fetch(int client) {
  {
    const std::scoped_lock lock(mutex_);
    const Slot& slot = slots_[client];
    if (keeping_.capacity == 0 || slot.busy || slot.member || slot.saved.file.empty()) return;
  }
  use(client, Use::kRead, [](const ClientState& /*member*/) {});
}

void ClientStore::write(int client, Slot& slot) const {
  if (!slot.changed) return;
  const GpuStreamScope lane(client);
  const SavedState now =
      write_state(keeping_.folder, fmt::format("client-{}", client), next_round_, slot.member->state(), slot.saved);
  slot.changed = false;
  if (now == slot.saved) return;
  if (slot.spilt) std::filesystem::remove(keeping_.folder / slot.saved.file);
  slot.saved = now;
  slot.spilt = true;
}

void ClientStore::make_room() {
  constexpr int64_t kMostFreed = int64_t{64} << 20U;  // what the allocator may hold on to
  for (;;) {
    std::unique_lock lock(mutex_);
    if (idle_.empty() || idle_bytes_ <= keeping_.capacity) return;
    const int client = idle_.front();
    freed_bytes_ += slots_[client].bytes;
    const bool release = freed_bytes_ > kMostFreed;
    if (release) freed_bytes_ = 0;
    const Claim claim(*this, client, std::move(lock));
    write(client, claim.slot());
    claim.slot().member.reset();
    if (release) release_free_memory();
  }
}

SavedState ClientStore::save(int client) {
  {
    // Most clients have nothing to write, and keep their place in the queue.
    const std::scoped_lock lock(mutex_);
    if (Slot& slot = slots_[client]; !slot.busy && !slot.changed) {
      slot.spilt = false;
      return slot.saved;
    }
  }
  const Claim claim(*this, client);
  write(client, claim.slot());
  claim.slot().spilt = false;
  return claim.slot().saved;
}

void ClientStore::restore(int client, const SavedState& state) {
  if (plan_.method.stateless) return;  // An earlier release may have saved what was never read again.
  const Claim claim(*this, client);
  Slot& slot = claim.slot();
  slot.member.reset();
  slot.saved = state;
  slot.spilt = false;
  slot.changed = false;
}

}  // namespace medley
