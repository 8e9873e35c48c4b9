// In place of pipe.cpp, for a build without gRPC.
#include "transport/pipe.h"

namespace medley {
namespace {

[[noreturn]] void refuse() {
  throw InputError("this build of medley cannot talk to other sites; build it again with -DMEDLEY_GRPC=ON");
}

}  // namespace

void require_grpc() { refuse(); }

std::unique_ptr<Pipe> dial(const Credentials& /*credentials*/, const Route& /*route*/, Reader& /*reader*/) { refuse(); }

bool is_serving(const Credentials& /*credentials*/, const Route& /*route*/, double /*seconds*/) { refuse(); }

std::unique_ptr<Listener> listen(const Credentials& /*credentials*/, const Address& /*address*/,
                                 // NOLINTNEXTLINE(performance-unnecessary-value-param): pipe.cpp keeps it
                                 const Listener::Limits& /*limits*/, Listener::Accept /*accept*/) {
  refuse();
}

}  // namespace medley
