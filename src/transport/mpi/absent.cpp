#include "medley/errors.h"
#include "transport/world.h"

namespace medley {

World::World() {
  throw InputError("this build of medley has no MPI; build it with MEDLEY_MPI=ON, or start one process");
}

World::~World() = default;

// No World exists to call these on.

void World::send(int /*to*/, int /*number*/, std::string_view /*bytes*/) {}

World::Letter World::receive(int /*from*/) { return {}; }

}  // namespace medley
