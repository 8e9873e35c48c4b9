// X.509 keys, certificates and revocation lists, all as PEM text. Whatever is wrong with one is an InputError, which
// begins with the `what` that the caller gave.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace medley::pki {

using Time = std::chrono::sys_seconds;

struct Period {
  Time from;
  Time until;

  /// From an hour ago, since clocks differ.
  static Period of_days(int days);
};

/// Whom a certificate is for.
struct Subject {
  std::string name;
  std::string host;  ///< The DNS name or IP address of a server. Empty for a party that only dials.
};

/// Who signs. The first of the certificates is the key's, and any others lead to the root.
struct Issuer {
  std::string certificates;
  std::string key;
};

/// Whom a party believes.
struct Trust {
  std::string authority;
  std::string revoked;  ///< Any number of revocation lists.

  /// Throws unless there is an authority, and every list is whole and signed by it.
  void check(std::string_view what) const;
};

/// What a valid certificate says.
struct Identity {
  std::string name;
  Time expires;
};

/// An ECDSA key on the curve P-256.
std::string new_key();
std::string signing_request(const std::string& key, const Subject& subject);

std::string public_key_of_key(const std::string& key, std::string_view what);
std::string public_key_of_certificate(const std::string& certificate, std::string_view what);
/// Throws unless the request was signed with its own key, and that key is strong enough.
std::string public_key_of_request(const std::string& request, std::string_view what);

/// A new root authority.
Issuer new_authority(const std::string& name, const Period& period);
std::string issue(const Issuer& issuer, const std::string& public_key, const Subject& subject, const Period& period);
/// A list that revokes these certificates.
std::string revocation_list(const Issuer& issuer, const std::vector<std::string>& certificates);

/// Checks a certificate, followed by any intermediate ones: as the server `host`, or as a client if that is empty.
Identity verify(const std::string& chain, const Trust& trust, const std::string& host, std::string_view what);

}  // namespace medley::pki
