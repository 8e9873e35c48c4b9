// Joins a federation as all of its sites, each on a thread with its own kit, connection and folder. Two hundred
// processes would measure the machine's memory, and not the server.
#include <thread>

#include "federation/plan/options.h"
#include "sites/site/site.h"

int main(int argc, char** argv) {
  using namespace medley;
  const Methods methods = built_in_methods();
  std::vector<std::jthread> threads;
  for (const char* folder : std::span(argv, argc).subspan(1)) {
    threads.emplace_back([&methods, folder] {
      const Kit kit = Kit::open(folder);
      sites::Console console(false);
      sites::join({.kit = kit,
                   .config = load_config(kit.folder / Kit::kConfig, {}, methods),
                   .route = {kit.address},
                   .out = kit.folder / "run"},
                  methods, console);
    });
  }
}
