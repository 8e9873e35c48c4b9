#pragma once

#include <string>
#include <string_view>

namespace medley {

struct Address {
  std::string host;  ///< A DNS name, or an IP address without brackets.
  int port = 0;

  /// Reads "HOST:PORT" or "[IPV6]:PORT". Throws InputError if it is neither.
  static Address parse(std::string_view text);
  std::string text() const;
  bool is_loopback() const;
};

}  // namespace medley
