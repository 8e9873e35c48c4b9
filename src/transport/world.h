#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace medley {

/// The processes of an MPI job, between which numbered bytes move. Only the thread that joined may use it. A rank that
/// waits sleeps, so its core is free for its workers.
class World {
 public:
  struct Letter {
    int number;
    std::string bytes;
  };

  /// Where this process stands.
  struct Place {
    int rank = 0;
    int size = 1;
    int rank_on_node = 0;
    int size_on_node = 1;
    int sharing_cores = 1;    ///< The ranks that may run on its cores, itself included.
    bool beside_root = true;  ///< Whether rank 0 is on its node.
  };

  /// MPI counts bytes in an int, so longer letters travel in pieces.
  static constexpr size_t kPiece = size_t{1} << 30U;

  /// Whether mpirun or srun has started this process as one of several.
  static bool launched();

  /// Throws InputError if this build has no MPI.
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  /// Waits for the other ranks to end too.
  ~World();

  const Place& place() const { return place_; }
  /// Returns once `to` has taken the letter. Letters between two ranks keep their order.
  void send(int to, int number, std::string_view bytes);
  Letter receive(int from);

 private:
  Place place_;
};

}  // namespace medley
