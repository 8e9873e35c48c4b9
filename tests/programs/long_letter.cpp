// Under mpirun with two ranks: sends a letter of the given length there and back, and says whether it is intact.
#include <cstdio>
#include <string>

#include "transport/world.h"

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  medley::World world;
  if (world.place().rank == 1) {
    const medley::World::Letter letter = world.receive(0);
    world.send(0, letter.number + 1, letter.bytes);
    return 0;
  }
  constexpr size_t kPeriod = 251;  // It divides no piece, so a piece in the wrong place shows.
  std::string bytes(std::stoull(argv[1]), '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % kPeriod);
  world.send(1, 7, bytes);
  const medley::World::Letter letter = world.receive(1);
  std::puts(letter.number == 8 && letter.bytes == bytes ? "intact" : "changed");
  return 0;
} catch (...) {
  return 1;
}
