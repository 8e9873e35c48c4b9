#include "transport/address.h"

#include <arpa/inet.h>

#include <charconv>

#include "core/text.h"
#include "medley/errors.h"

namespace medley {

Address Address::parse(std::string_view text) {
  constexpr size_t kLongestName = 253;
  const size_t colon = text.rfind(':');
  Address address{.host = lower_case(text.substr(0, colon)), .port = -1};
  const std::string_view port = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const bool numbered = std::from_chars(port.begin(), port.end(), address.port).ptr == port.end();

  bool named = !address.host.empty() && address.host.size() <= kLongestName &&
               address.host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-._") == std::string::npos;
  if (address.host.starts_with('[') && address.host.ends_with(']')) {
    address.host = address.host.substr(1, address.host.size() - 2);
    in6_addr parsed{};
    named = inet_pton(AF_INET6, address.host.c_str(), &parsed) == 1;
  }
  if (!named || !numbered || address.port < 0 || address.port > 65535) {
    throw InputError("\"{}\" is not an address; write HOST:PORT, as in hub.example.org:8443 or [::1]:8443", text);
  }
  return address;
}

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

bool Address::is_loopback() const {
  in_addr parsed{};
  if (inet_pton(AF_INET, host.c_str(), &parsed) == 1) return ntohl(parsed.s_addr) >> 24U == 127;
  return host == "localhost" || host == "::1";
}

}  // namespace medley
