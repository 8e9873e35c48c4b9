#include "support/server.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "medley/errors.h"

namespace medley::test {

WebServer::WebServer(std::map<std::string, std::string> responses)
    : responses_(std::move(responses)), socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  setenv("no_proxy", "127.0.0.1", 1);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 || getsockname(socket_, generic, &size) != 0) {
    throw RunError("cannot listen on the loopback address");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] { serve(); });
}

WebServer::~WebServer() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::string WebServer::ok(const std::string& body) {
  return fmt::format("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
}

void WebServer::serve() {
  for (int peer = accept(socket_, nullptr, nullptr); peer >= 0; peer = accept(socket_, nullptr, nullptr)) {
    std::string request;
    for (char c = 0; !request.ends_with("\r\n\r\n") && recv(peer, &c, 1, 0) == 1;) request += c;
    std::string verb;
    std::string path;
    std::istringstream(request) >> verb >> path;
    ++requests_;
    const std::string response = responses_.contains(path) ? responses_[path] : "HTTP/1.0 404 Not Found\r\n\r\n";
    send(peer, response.data(), response.size(), MSG_NOSIGNAL);
    close(peer);
  }
}

}  // namespace medley::test
