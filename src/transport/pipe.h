// Streams of frames under mutual TLS 1.3. This is all that medley asks of gRPC, and grpc/ implements it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "transport/frames.h"
#include "transport/identity/kit.h"

namespace medley {

/// Throws InputError if this is a build without gRPC, as do the functions below.
void require_grpc();

/// Why a pipe ended.
struct Ending {
  enum class Kind : uint8_t {
    kLost,       ///< It is worth dialling again.
    kRefused,    ///< The server will not have this site as it is.
    kStopped,    ///< The federation has failed.
    kUntrusted,  ///< The site does not accept the server's certificate.
  };

  Kind kind = Kind::kLost;
  std::string text;
};

/// One party's end of a stream. Any thread may use it, and nothing waits for the network or calls a Reader.
class Pipe {
 public:
  virtual ~Pipe() = default;

  /// Queues frames behind those that were sent before.
  virtual void send(std::vector<Piece> pieces) = 0;
  /// How many frames have not begun to leave.
  virtual size_t backlog() const = 0;
  /// Ends the stream at once.
  virtual void abort() = 0;
};

/// The server's end.
class AcceptedPipe : public Pipe {
 public:
  /// Ends the stream once the queue is empty, and tells the site why.
  virtual void close(const Ending& ending) = 0;
};

/// Gets what comes through a pipe, one call at a time, on gRPC's threads.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual void on_frame(std::string_view bytes) noexcept = 0;
  /// The last call.
  virtual void on_end(const Ending& ending) noexcept = 0;
};

struct Route {
  Address server;     ///< Its certificate must have this host's name.
  std::string proxy;  ///< An http:// URL, or nothing for a direct link. See transport/proxy.h.
};

/// Begins to connect. Destroying the pipe aborts it, and waits for the reader's last call.
std::unique_ptr<Pipe> dial(const Credentials& credentials, const Route& route, Reader& reader);
/// Whether the server answers gRPC's standard health check with SERVING.
bool is_serving(const Credentials& credentials, const Route& route, double seconds);

/// A party that has proved that it holds a certificate from the authority.
struct Caller {
  std::string address;
  std::string certificates;
};

/// Accepts pipes until it is destroyed, which ends them and waits for their readers' last calls.
class Listener {
 public:
  struct Limits {
    int64_t frame_bytes;
    int connections;
  };
  using Accept = std::function<std::shared_ptr<Reader>(const std::shared_ptr<AcceptedPipe>&, const Caller&)>;

  virtual ~Listener() = default;
  virtual int port() const = 0;
};

/// Throws InputError if the address cannot be had. Port 0 lets the system choose.
std::unique_ptr<Listener> listen(const Credentials& credentials, const Address& address, const Listener::Limits& limits,
                                 Listener::Accept accept);

}  // namespace medley
