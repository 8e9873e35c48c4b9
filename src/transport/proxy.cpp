#include "transport/proxy.h"

#include <arpa/inet.h>

#include <array>
#include <cstdlib>
#include <sstream>

#include "core/text.h"
#include "medley/errors.h"

namespace medley {
namespace {

// The name and the value of the first that is set.
std::pair<std::string, std::string> first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != 0) return {name, value};
  }
  return {};
}

// "10.0.0.0/8".
bool is_in_network(const std::string& host, const std::string& network) {
  const size_t slash = network.find('/');
  const int family = host.find(':') == std::string::npos ? AF_INET : AF_INET6;
  std::array<uint8_t, 16> address{};
  std::array<uint8_t, 16> prefix{};
  if (slash == std::string::npos || inet_pton(family, host.c_str(), address.data()) != 1 ||
      inet_pton(family, network.substr(0, slash).c_str(), prefix.data()) != 1) {
    return false;
  }
  const size_t bits = std::min<size_t>(std::strtoul(&network[slash + 1], nullptr, 10), 8 * address.size());
  for (size_t bit = 0; bit < bits; ++bit) {
    if (((address[bit / 8] ^ prefix[bit / 8]) & (0x80U >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool is_exempt(const Address& server) {
  std::string list = lower_case(first_variable({"no_grpc_proxy", "no_proxy", "NO_PROXY"}).second);
  std::ranges::replace(list, ',', ' ');
  std::istringstream entries(list);
  for (std::string entry; entries >> entry;) {
    if (entry == "*" || entry == server.text() || is_in_network(server.host, entry)) return true;
    entry.erase(0, entry.find_first_not_of("*."));
    if (server.host == entry || server.host.ends_with('.' + entry)) return true;
  }
  return server.is_loopback();
}

}  // namespace

std::string settle_proxy(const Address& server, const std::string& given) {
  auto [source, proxy] = first_variable({"grpc_proxy", "GRPC_PROXY", "https_proxy", "HTTPS_PROXY", "http_proxy"});
  if (!given.empty()) {
    source = "--proxy";
    proxy = given;
  }
  if (proxy.empty() || (given.empty() && is_exempt(server))) return "";
  if (proxy.find("://") == std::string::npos) proxy.insert(0, "http://");
  if (!proxy.starts_with("http://"))
    throw InputError("{}: write http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT", source);
  ::setenv("no_grpc_proxy", "", 1);
  return proxy;
}

std::string through(const std::string& proxy) {
  if (proxy.empty()) return "";
  const size_t at = proxy.rfind('@');
  return " through the proxy " + proxy.substr(at == std::string::npos ? proxy.find("//") + 2 : at + 1);
}

}  // namespace medley
