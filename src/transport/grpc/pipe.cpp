// The only file that includes gRPC, whose headers are slow. Its messages are raw frames, so nothing is generated.
#include "transport/pipe.h"

#include <absl/log/globals.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/generic/generic_stub_callback.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <future>
#include <mutex>

namespace medley {
namespace {

namespace tls = grpc::experimental;

constexpr const char* kMethod = "/medley.Federation/Link";
constexpr int kHandshakeMilliseconds = 20'000;
constexpr int kIdleMilliseconds = 10'000;  // for which a connection may stay open with no stream

// gRPC holds a frame to its limit only once all of it has come. What stops one that claims gigabytes is this quota on
// its buffers, past which it ends streams.
constexpr size_t kBaseQuota = size_t{64} << 20U;
// How far a sender may be ahead of its reader. Left to itself, gRPC would let that grow past the quota.
constexpr int kWindowBytes = 2 << 20;

// gRPC stays initialised for good, or each redial would stop and start its threads. Its own log would break ours.
void start_grpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (std::getenv("GRPC_VERBOSITY") == nullptr) absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
    grpc_init();
  });
}

std::shared_ptr<tls::InMemoryCertificateProvider> provider_of(const Credentials& credentials) {
  auto provider = std::make_shared<tls::InMemoryCertificateProvider>();
  absl::Status status = provider->UpdateRoot(credentials.trust.authority);
  status.Update(provider->UpdateIdentityKeyCertPair(
      std::vector<tls::IdentityKeyOrSignerCertPair>{{credentials.key, credentials.certificate}}));
  if (!status.ok()) throw InputError("gRPC refused the kit's certificates: {}", std::string(status.message()));
  return provider;
}

void require_tls13(tls::TlsCredentialsOptions& options) {
  options.set_min_tls_version(grpc_tls_version::TLS1_3);
  options.set_max_tls_version(grpc_tls_version::TLS1_3);
}

// The chunk is shared, not copied, so a broadcast takes the same memory for any number of sites.
grpc::ByteBuffer buffer_of(const Piece& piece) {
  std::vector<grpc::Slice> slices{grpc::Slice(piece.head)};
  if (!piece.chunk.empty()) {
    using Keeper = std::shared_ptr<const std::string>;
    slices.emplace_back(
        const_cast<char*>(piece.chunk.data()), piece.chunk.size(),
        [](void* keeper) { delete static_cast<Keeper*>(keeper); }, new Keeper(piece.message));
  }
  return {slices.data(), slices.size()};
}

std::string_view view_of(const grpc::ByteBuffer& buffer, grpc::Slice& storage) {
  if (!buffer.TrySingleSlice(&storage).ok() && !buffer.DumpToSingleSlice(&storage).ok()) return {};
  return {reinterpret_cast<const char*>(storage.begin()), storage.size()};
}

// "[::1]:80" for "ipv6:%5B::1%5D:80".
std::string plain_address(std::string peer) {
  peer.erase(0, peer.find(':') + 1);
  for (const auto& [code, bracket] : {std::pair("%5B", "["), std::pair("%5D", "]")}) {
    if (const size_t at = peer.find(code); at != std::string::npos) peer.replace(at, 3, bracket);
  }
  return peer;
}

// What both ends have in common: one read and at most one write under way.
template <class Interface, class Reactor>
class Stream : public Interface, public Reactor {
 public:
  void send(std::vector<Piece> pieces) override {
    const std::scoped_lock lock(mutex);
    if (closing) return;
    std::ranges::move(pieces, std::back_inserter(queue));
    advance();
  }

  size_t backlog() const override {
    const std::scoped_lock lock(mutex);
    return queue.size();
  }

  void OnReadDone(bool ok) override {
    if (ok) {
      grpc::Slice storage;
      reader->on_frame(view_of(incoming, storage));
      incoming.Clear();
    }
    const std::scoped_lock lock(mutex);
    if (!ok) return give_up();
    if (!ended) this->StartRead(&incoming);
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex);
    writing_ = false;
    outgoing_.Clear();
    if (!ok) return give_up();
    advance();
  }

 protected:
  /// Called once, after the last write.
  virtual void end() = 0;

  void give_up() {
    closing = true;
    queue.clear();
    advance();
  }

  void advance() {
    if (writing_ || ended) return;
    if (!queue.empty()) {
      outgoing_ = buffer_of(queue.front());
      queue.pop_front();
      writing_ = true;
      this->StartWrite(&outgoing_);
    } else if (closing) {
      ended = true;
      end();
    }
  }

  mutable std::mutex mutex;
  std::deque<Piece> queue;
  grpc::ByteBuffer incoming;
  Reader* reader = nullptr;
  bool closing = false;
  bool ended = false;

 private:
  grpc::ByteBuffer outgoing_;
  bool writing_ = false;
};

class ServerStream : public Stream<AcceptedPipe, grpc::ServerGenericBidiReactor> {
 public:
  explicit ServerStream(grpc::CallbackServerContext* context) : context_(context) {}

  void begin(std::shared_ptr<ServerStream> self, std::shared_ptr<Reader> its_reader) {
    const std::scoped_lock lock(mutex);
    self_ = std::move(self);
    owned_reader_ = std::move(its_reader);
    reader = owned_reader_.get();
    if (!ended) StartRead(&incoming);
  }

  void close(const Ending& ending) override {
    const std::scoped_lock lock(mutex);
    if (std::exchange(closing, true)) return;
    grpc::StatusCode code = grpc::StatusCode::UNAVAILABLE;
    if (ending.kind == Ending::Kind::kRefused) code = grpc::StatusCode::PERMISSION_DENIED;
    if (ending.kind == Ending::Kind::kStopped) code = grpc::StatusCode::ABORTED;
    constexpr size_t kLongestText = 1000;  // It travels in a header.
    status_ = grpc::Status(code, ending.text.substr(0, kLongestText));
    advance();
  }

  void abort() override {
    const std::scoped_lock lock(mutex);
    if (context_ != nullptr) context_->TryCancel();
  }

  void OnCancel() override {
    const std::scoped_lock lock(mutex);
    give_up();
  }

  void OnDone() override {
    const std::shared_ptr<ServerStream> self = std::move(self_);
    {
      const std::scoped_lock lock(mutex);
      context_ = nullptr;
    }
    std::exchange(owned_reader_, nullptr)->on_end({.text = "the connection closed"});
  }

 private:
  void end() override { Finish(status_); }

  grpc::CallbackServerContext* context_;
  grpc::Status status_{grpc::StatusCode::UNAVAILABLE, "the connection closed"};
  std::shared_ptr<Reader> owned_reader_;
  std::shared_ptr<ServerStream> self_;  // for as long as gRPC uses this
};

class GrpcListener : public Listener, grpc::CallbackGenericService {
 public:
  GrpcListener(const Credentials& credentials, const Address& address, const Limits& limits, Accept accept)
      : accept_(std::move(accept)) {
    const auto provider = provider_of(credentials);
    auto options = tls::TlsServerCredentialsOptions::Create(provider);
    if (!options.ok()) throw RunError("gRPC refused its options: {}", std::string(options.status().message()));
    options->set_root_certificate_provider(provider);
    options->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    require_tls13(*options);

    constexpr int kStreamsAConnection = 4;

    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address.text(), tls::TlsServerCredentials(*options), &port_)
        .RegisterCallbackGenericService(this)
        .SetMaxReceiveMessageSize(static_cast<int>(limits.frame_bytes))
        .SetResourceQuota(
            grpc::ResourceQuota().Resize(kBaseQuota + (kWindowBytes + 2 * limits.frame_bytes) * limits.connections))
        .SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false)
        .SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false)
        .AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0)
        .AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes)
        .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
        .AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0)
        .AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, limits.connections)
        .AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kStreamsAConnection)
        .AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMilliseconds)
        .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleMilliseconds);
    server_ = builder.BuildAndStart();
    if (!server_ || port_ == 0) {
      throw InputError("cannot listen on {}: the port is taken or privileged, or the address is not this machine's",
                       address.text());
    }
  }

  GrpcListener(const GrpcListener&) = delete;
  GrpcListener& operator=(const GrpcListener&) = delete;
  ~GrpcListener() override { server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2)); }

  int port() const override { return port_; }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    if (context->method() != kMethod) return CallbackGenericService::CreateReactor(context);
    Caller caller{.address = plain_address(context->peer())};
    for (const char* property : {GRPC_X509_PEM_CERT_PROPERTY_NAME, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME}) {
      for (const grpc::string_ref& pem : context->auth_context()->FindPropertyValues(property)) {
        caller.certificates.append(pem.data(), pem.size());
      }
    }
    const auto stream = std::make_shared<ServerStream>(context);
    stream->begin(stream, accept_(stream, caller));
    return stream.get();
  }

  Accept accept_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

// Why the server's certificate was refused, if it was.
struct Verdict {
  std::mutex mutex;
  std::string refusal;
};

// This takes the place of gRPC's own check, which would say only that the handshake failed.
class ServerVerifier : public tls::ExternalCertificateVerifier {
 public:
  ServerVerifier(pki::Trust trust, std::string host, std::shared_ptr<Verdict> verdict)
      : trust_(std::move(trust)), host_(std::move(host)), verdict_(std::move(verdict)) {}

  bool Verify(tls::TlsCustomVerificationCheckRequest* request, std::function<void(grpc::Status)> /*later*/,
              grpc::Status* status) override {
    std::string chain;
    for (const grpc::string_ref& pem : {request->peer_cert(), request->peer_cert_full_chain()}) {
      chain.append(pem.data(), pem.size());
    }
    try {
      pki::verify(chain, trust_, host_, "the server's certificate");
      *status = grpc::Status::OK;
    } catch (const std::exception& error) {
      *status = grpc::Status(grpc::StatusCode::UNAUTHENTICATED, error.what());
      const std::scoped_lock lock(verdict_->mutex);
      verdict_->refusal = error.what();
    }
    return true;
  }

  void Cancel(tls::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  pki::Trust trust_;
  std::string host_;
  std::shared_ptr<Verdict> verdict_;
};

std::shared_ptr<grpc::Channel> channel_to(const Route& route, const Credentials& credentials,
                                          const std::shared_ptr<Verdict>& verdict) {
  start_grpc();
  const auto provider = provider_of(credentials);
  tls::TlsChannelCredentialsOptions options;
  options.set_root_certificate_provider(provider);
  options.set_identity_certificate_provider(provider);
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(
      tls::ExternalCertificateVerifier::Create<ServerVerifier>(credentials.trust, route.server.host, verdict));
  require_tls13(options);

  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMostChunkBytes + kMostHeadBytes);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // A redial must not find the dead connection.
  arguments.SetResourceQuota(grpc::ResourceQuota().Resize(kBaseQuota));
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
  if (!route.proxy.empty()) {
    arguments.SetString(GRPC_ARG_HTTP_PROXY, route.proxy);
  } else {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  return grpc::CreateCustomChannel("dns:///" + route.server.text(), tls::TlsCredentials(options), arguments);
}

class ClientStream : public Stream<Pipe, grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>> {
 public:
  ClientStream(const Credentials& credentials, const Route& route, Reader& its_reader)
      : stub_(channel_to(route, credentials, verdict_)) {
    reader = &its_reader;
    stub_.PrepareBidiStreamingCall(&context_, kMethod, {}, this);
    AddHold();  // for the writes, which begin on other threads
    StartRead(&incoming);
    StartCall();
  }

  ClientStream(const ClientStream&) = delete;
  ClientStream& operator=(const ClientStream&) = delete;
  ~ClientStream() override {
    context_.TryCancel();
    std::unique_lock lock(mutex);
    done_changed_.wait(lock, [&] { return done_; });
  }

  void abort() override { context_.TryCancel(); }

  void OnDone(const grpc::Status& status) override {
    Ending ending{.text = status.error_message()};
    if (status.error_code() == grpc::StatusCode::PERMISSION_DENIED) ending.kind = Ending::Kind::kRefused;
    if (status.error_code() == grpc::StatusCode::ABORTED) ending.kind = Ending::Kind::kStopped;
    if (const std::scoped_lock lock(verdict_->mutex); !verdict_->refusal.empty()) {
      ending = {.kind = Ending::Kind::kUntrusted, .text = verdict_->refusal};
    }
    reader->on_end(ending);
    const std::scoped_lock lock(mutex);
    done_ = true;
    done_changed_.notify_all();
  }

 private:
  void end() override { RemoveHold(); }

  std::shared_ptr<Verdict> verdict_ = std::make_shared<Verdict>();
  grpc::GenericStubCallback stub_;
  grpc::ClientContext context_;
  std::condition_variable done_changed_;
  bool done_ = false;
};

}  // namespace

void require_grpc() {}

std::unique_ptr<Pipe> dial(const Credentials& credentials, const Route& route, Reader& reader) {
  return std::make_unique<ClientStream>(credentials, route, reader);
}

bool is_serving(const Credentials& credentials, const Route& route, double seconds) {
  grpc::GenericStubCallback stub(channel_to(route, credentials, std::make_shared<Verdict>()));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(static_cast<int>(1000 * seconds)));
  const grpc::ByteBuffer request = buffer_of({});
  grpc::ByteBuffer response;
  const auto answered = std::make_shared<std::promise<bool>>();
  stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &request, &response,
                 [answered](const grpc::Status& status) { answered->set_value(status.ok()); });
  grpc::Slice storage;
  return answered->get_future().get() && view_of(response, storage) == "\x08\x01";  // field 1, status, is SERVING
}

std::unique_ptr<Listener> listen(const Credentials& credentials, const Address& address, const Listener::Limits& limits,
                                 Listener::Accept accept) {
  start_grpc();
  return std::make_unique<GrpcListener>(credentials, address, limits, std::move(accept));
}

}  // namespace medley
