// A federation of real sites: its kits, its server and its sites. docs/deployment.md explains each step. What a
// function has to tell people it writes to `out`.
#pragma once

#include <cstdio>
#include <string>

#include "medley/run.h"

namespace medley {

struct KitRequest {
  std::string address;     ///< HOST:PORT, where the sites find the server.
  int days = 365;          ///< For which certificates are valid.
  Names own_keys;          ///< The sites that make their own key, or "all".
  fs::path authority;      ///< Your own authority's certificates, if medley is not to make one.
  fs::path authority_key;  ///< Without it, each kit gets a request for that authority to sign.
};

/// Makes the certificates and kits in the new folder `kits`.
void provision(const Study& study, const KitRequest& request, const fs::path& kits, std::FILE* out,
               const RunOptions& options = {});

/// Makes a key that stays in a kit, and a request for its certificate.
void request_certificate(const fs::path& kit, std::FILE* out);
/// `kits` is the folder that provision() made, and `party` is "server" or a site such as "site-0".
void sign_certificate(const fs::path& kits, const std::string& party, const fs::path& request, int days,
                      std::FILE* out);
void renew_certificate(const fs::path& kits, const std::string& party, int days, std::FILE* out);
void revoke_certificates(const fs::path& kits, const std::string& party, std::FILE* out);

/// A server or a site. All but the kit may be left empty. Its log goes to standard error and to its folder.
struct Party {
  fs::path kit;
  Names settings;
  fs::path folder;      ///< Where it keeps its state, and goes on from; by default KIT/run.
  std::string address;  ///< To listen on or to dial, in place of the kit's.
  std::string proxy;    ///< For a site; by default the environment's.
  std::optional<std::string>
      data;  ///< A site's own. Without it, the site rehearses on its share of the config's split.
  bool json_logs = false;
};

struct SiteResult {
  fs::path folder;
  std::string name;
  int rounds = 0;
  std::string digest;
  Figure accuracy;  ///< On the site's own test samples.
  fs::path model;   ///< Its export, for predict(). Empty if the model could not be exported.
};

/// Each returns once the federation has finished. Whatever it throws, it can be called again.
RunResult serve(const Party& server, const RunOptions& options = {});
SiteResult join(const Party& site, const RunOptions& options = {});

/// Tests a site's certificates, data and connection, and shows what would leave it.
void check_site(const Party& site, std::FILE* out, const RunOptions& options = {});
/// Asks the server how it stands. Throws RunError if it fails its health check.
void show_status(const Party& party, bool as_json, std::FILE* out, const RunOptions& options = {});
/// Verifies the log of what a party sent and received.
void verify_ledger(const fs::path& folder, std::FILE* out);

/// Simulates a server's run in the new folder `out`, with the sites absent as they were.
RunResult replay(const fs::path& served, const Names& settings, const fs::path& out, const RunOptions& options = {});

}  // namespace medley
