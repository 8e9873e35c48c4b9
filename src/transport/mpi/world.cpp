// MPI's default handler ends the job at any error, so no call here returns one.
#include "transport/world.h"

#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

#include "medley/errors.h"

// A function of the library, by the type that its header gives it.
#define MEDLEY_MPI(function) reinterpret_cast<decltype(&(function))>(medley::symbol(#function))

#ifdef OMPI_PREDEFINED_GLOBAL  // Open MPI's handles are the addresses of objects in the library.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, object) static_cast<type>(medley::symbol(#object))
#endif

namespace medley {
namespace {

// The library is loaded only in an MPI job. It brings UCX, which spends 0.4 s of every start on hooking the allocator.
void* symbol(const char* name) {
  static void* const library = [] {
    void* found = ::dlopen(MEDLEY_MPI_NAME, RTLD_NOW | RTLD_GLOBAL);
    if (found == nullptr) found = ::dlopen(MEDLEY_MPI_FOLDER "/" MEDLEY_MPI_NAME, RTLD_NOW | RTLD_GLOBAL);
    if (found == nullptr) throw InputError("cannot load the MPI library: {}", ::dlerror());
    return found;
  }();
  void* address = ::dlsym(RTLD_DEFAULT, name);  // A profiler of MPI may have been preloaded.
  if (address == nullptr) address = ::dlsym(library, name);
  if (address == nullptr) throw InputError("{} has no {}", MEDLEY_MPI_NAME, name);
  return address;
}

// MPI's own waits spin. This adds at most a twentieth to a wait, and at most a millisecond.
void doze_until(const std::function<bool()>& done) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  while (!done()) {
    std::this_thread::sleep_for(std::min<Clock::duration>((Clock::now() - began) / 20, std::chrono::milliseconds(1)));
  }
}

int first_core() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return 0;
  int core = 0;
  while (core + 1 < CPU_SETSIZE && CPU_ISSET(core, &mask) == 0) ++core;
  return core;
}

int piece_at(size_t offset, size_t size) { return static_cast<int>(std::min(World::kPiece, size - offset)); }

}  // namespace

World::World() {
  int provided = 0;
  MEDLEY_MPI(MPI_Init_thread)(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  if (provided < MPI_THREAD_FUNNELED) throw InputError("this MPI library does not allow a rank to have threads");
  MEDLEY_MPI(MPI_Comm_rank)(MPI_COMM_WORLD, &place_.rank);
  MEDLEY_MPI(MPI_Comm_size)(MPI_COMM_WORLD, &place_.size);
  if (place_.size == 1 && launched()) {
    MEDLEY_MPI(MPI_Finalize)();
    throw InputError(
        "several tasks were started, but MPI has not joined them, so each would do the whole run. Open MPI "
        "needs PMIx: use srun --mpi=pmix, or its own mpirun");
  }

  MPI_Comm node{};
  MEDLEY_MPI(MPI_Comm_split_type)(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, place_.rank, MPI_INFO_NULL, &node);
  MEDLEY_MPI(MPI_Comm_rank)(node, &place_.rank_on_node);
  MEDLEY_MPI(MPI_Comm_size)(node, &place_.size_on_node);
  const auto of_all = [&](int own) {
    std::vector<int> all(place_.size_on_node);
    MEDLEY_MPI(MPI_Allgather)(&own, 1, MPI_INT, all.data(), 1, MPI_INT, node);
    return all;
  };
  place_.sharing_cores = static_cast<int>(std::ranges::count(of_all(first_core()), first_core()));
  place_.beside_root = of_all(place_.rank).front() == 0;
  MEDLEY_MPI(MPI_Comm_free)(&node);
}

// NOLINTNEXTLINE(bugprone-exception-escape): the library is loaded, and every MPI has this function
World::~World() { MEDLEY_MPI(MPI_Finalize)(); }

// The length goes first, and only once it has been taken do both sides turn to the bytes.
void World::send(int to, int number, std::string_view bytes) {
  const uint64_t size = bytes.size();
  MPI_Request request{};
  MEDLEY_MPI(MPI_Issend)(&size, 1, MPI_UINT64_T, to, number, MPI_COMM_WORLD, &request);
  doze_until([&] {
    int taken = 0;
    MEDLEY_MPI(MPI_Test)(&request, &taken, MPI_STATUS_IGNORE);
    return taken != 0;
  });
  for (size_t offset = 0; offset < size; offset += kPiece) {
    MEDLEY_MPI(MPI_Send)(&bytes[offset], piece_at(offset, size), MPI_BYTE, to, number, MPI_COMM_WORLD);
  }
}

World::Letter World::receive(int from) {
  MPI_Status status;
  doze_until([&] {
    int waiting = 0;
    MEDLEY_MPI(MPI_Iprobe)(from, MPI_ANY_TAG, MPI_COMM_WORLD, &waiting, &status);
    return waiting != 0;
  });
  uint64_t size = 0;
  MEDLEY_MPI(MPI_Recv)(&size, 1, MPI_UINT64_T, from, status.MPI_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  Letter letter{.number = status.MPI_TAG, .bytes = std::string(size, '\0')};
  for (size_t offset = 0; offset < size; offset += kPiece) {
    MEDLEY_MPI(MPI_Recv)(&letter.bytes[offset], piece_at(offset, size), MPI_BYTE, from, letter.number, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
  }
  return letter;
}

}  // namespace medley
