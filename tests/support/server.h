#pragma once

#include <atomic>
#include <map>
#include <string>
#include <thread>

namespace medley::test {

/// An HTTP server on the loopback address. It answers each path with the bytes given, head and all, and others with
/// 404.
class WebServer {
 public:
  explicit WebServer(std::map<std::string, std::string> responses);
  WebServer(const WebServer&) = delete;
  WebServer& operator=(const WebServer&) = delete;
  ~WebServer();

  static std::string ok(const std::string& body);

  std::string address() const { return "http://127.0.0.1:" + std::to_string(port_); }
  int requests() const { return requests_; }

 private:
  void serve();

  std::map<std::string, std::string> responses_;
  int socket_;
  int port_ = 0;
  std::atomic<int> requests_ = 0;
  std::thread thread_;
};

}  // namespace medley::test
