// What tests of real sites share. All their traffic stays on the loopback address.
#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/files.h"
#include "transport/identity/authority.h"
#include "transport/pipe.h"

#define GRPC_OR_SKIP()                            \
  try {                                           \
    ::medley::require_grpc();                     \
  } catch (const ::medley::InputError& absence) { \
    GTEST_SKIP() << absence.what();               \
  }

namespace medley::test {

/// A port that the system chose, and gives to nobody else while this exists. A server can still listen on it, and
/// stop, and listen again.
class ReservedPort {
 public:
  ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const int on = 1;
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(socket_, generic, size) != 0 || setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        getsockname(socket_, generic, &size) != 0) {
      throw RunError("cannot bind to the loopback address");
    }
    port_ = ntohs(address.sin_port);
  }
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort() { close(socket_); }

  Address address() const { return {"127.0.0.1", port_}; }
  int descriptor() const { return socket_; }

 private:
  int socket_;
  int port_ = 0;
};

/// A provisioned folder.
class Kits {
 public:
  explicit Kits(const Provisioning& what) { Authority::provision(folder(), what); }

  fs::path folder() const { return scratch / "kits"; }
  Authority authority() const { return Authority(folder()); }
  Kit server() const { return site(Kit::kServerParty); }
  Kit site(int index) const { return Kit::open(folder() / Kit::name_of(index)); }

  Scratch scratch;
};

inline pki::Period last_year() {
  const pki::Time now = pki::Period::of_days(0).until;
  return {.from = now - std::chrono::days(365), .until = now - std::chrono::days(1)};
}

}  // namespace medley::test
