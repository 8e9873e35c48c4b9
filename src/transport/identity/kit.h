#pragma once

#include <optional>
#include <string>

#include "core/files.h"
#include "medley/config.h"
#include "transport/address.h"
#include "transport/identity/certificates.h"

namespace medley {

/// What a party needs for a mutual TLS connection.
struct Credentials {
  std::string key;
  std::string certificate;
  pki::Trust trust;
  pki::Time expires;
};

/// The folder that one party of a federation is given. docs/operations.md describes its files.
struct Kit {
  static constexpr int kServerParty = -1;
  static constexpr int kMostSites = 10'000;
  static constexpr const char* kKey = "key.pem";
  static constexpr const char* kCertificate = "certificate.pem";
  static constexpr const char* kRequest = "request.pem";
  static constexpr const char* kAuthority = "authority.pem";
  static constexpr const char* kRevoked = "revoked.pem";
  static constexpr const char* kConfig = "config.toml";
  static constexpr const char* kPolicy = "policy.toml";
  static constexpr const char* kDictionary = "dictionary.toml";
  static constexpr const char* kMapping = "mapping.toml";

  fs::path folder;
  std::string federation;  ///< A random name, which is part of every certificate's.
  int party = kServerParty;
  int sites = 0;
  Address address;  ///< Where sites find the server.
  Names names;      ///< Of the sites. If there are none, they are called site-0, site-1 and so on.
  bool of_first_release = false;
  /// For a later study than the kit's own, its name and its hash. The sites above are then those of that study.
  std::string study;
  std::string study_sha256;

  /// Throws InputError if there is no kit in the folder.
  static Kit open(const fs::path& folder);
  /// Writes the file that open() reads.
  void describe() const;

  /// "server", or else the site's among `names`, or else "site-3".
  static std::string name_of(int party, const Names& names = {});
  std::string name() const { return name_of(party, names); }
  /// Of every site.
  Names all_names() const;
  /// Throws InputError unless each can name a folder and a certificate, and no two are alike.
  static void require_fit(const Names& names);
  /// What a party's certificate must say.
  pki::Subject subject_of(int other) const;
  /// Whose certificate has this name, if it is one of this federation's.
  std::optional<int> party_certified_as(const std::string& name) const;

  pki::Trust trust() const;
  /// Reads the key and certificates afresh. Throws InputError if a peer would refuse them, or others can read the key.
  Credentials credentials() const;
  /// Writes a signing request, for a new key unless the kit has one, and returns its path.
  fs::path request_certificate() const;
};

/// A PEM file as text, however it was saved.
std::string read_pem(const fs::path& path);
/// The same for a private key. Throws InputError unless only its owner can read it.
std::string read_secret(const fs::path& path);
/// Writes a new file that nobody but its owner could ever read.
void write_secret(const fs::path& path, std::string_view contents);
/// So many bytes from the system's generator, in hexadecimal.
std::string random_hex(int bytes);

}  // namespace medley
