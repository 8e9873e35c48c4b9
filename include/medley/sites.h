// A federation of real sites: its kits, its server and its sites. docs/deployment.md explains each step. What a
// function has to tell people it writes to `out`.
#pragma once

#include <cstdio>
#include <functional>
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
/// `kits` is the folder that provision() made, and `party` is "server" or a site's name.
void sign_certificate(const fs::path& kits, const std::string& party, const fs::path& request, int days,
                      std::FILE* out);
void renew_certificate(const fs::path& kits, const std::string& party, int days, std::FILE* out);
void revoke_certificates(const fs::path& kits, const std::string& party, std::FILE* out);
/// Adds a kit to `kits` for a further site, which can take part in later studies.
void admit_site(const fs::path& kits, const std::string& name, bool own_key, int days, std::FILE* out);

/// A study for a consortium that has its kits already.
struct StudyProposal {
  std::string name;
  Study study;  ///< Without a config, that of the kit is taken. `sites.names` chooses its sites; by default the kit's.
  bool describe = false;  ///< Only the cohort table is made.
  fs::path model;         ///< Only this exported model is evaluated.
};

/// Adds a study to the server's kit, and returns its folder, which goes to each of its sites.
fs::path propose(const fs::path& kit, const StudyProposal& proposal, std::FILE* out, const RunOptions& options = {});

/// A server or a site. All but the kit may be left empty. Its log goes to standard error and to its folder.
struct Party {
  fs::path kit;
  Names settings;
  fs::path folder;      ///< Where it keeps its state, and goes on from; by default KIT/run, or KIT/runs/STUDY.
  std::string address;  ///< To listen on or to dial, in place of the kit's.
  std::string proxy;    ///< For a site; by default the environment's.
  /// A site's own. Without it, the site rehearses on its share of the config's split.
  std::optional<std::string> data;
  bool json_logs = false;
  std::string study;       ///< The name of one that was proposed and approved. By default the kit's first.
  fs::path mapping;        ///< For a site's own data. By default the kit's mapping.toml, if there is one.
  bool keep_sent = false;  ///< A site keeps a copy of each message, in sent/ under its hash in the ledger.
};

/// A study that does not train leaves all but the folder and the name empty.
struct SiteResult {
  fs::path folder;
  std::string name;
  int rounds = 0;
  std::string digest;
  Figure accuracy;  ///< On the site's own test samples.
  fs::path model;   ///< Its export, for predict(). Empty if the model could not be exported.
};

/// Each returns once the federation has finished. Whatever it throws, it can be called again. A study
/// that does not train has a summary of no rounds, and tells its results to the options' observer.
RunResult serve(const Party& server, const RunOptions& options = {});
SiteResult join(const Party& site, const RunOptions& options = {});

/// Tests a site's certificates, data and connection, and shows what would leave it.
void check_site(const Party& site, std::FILE* out, const RunOptions& options = {});
/// Shows what the study in the folder `proposal` would take from a site, and adds it to the site's kit if `confirm`
/// then agrees. Returns whether it did.
bool approve(const Party& site, const fs::path& proposal, const std::function<bool()>& confirm, std::FILE* out,
             const RunOptions& options = {});
/// Asks the server how it stands. Throws RunError if it fails its health check.
void show_status(const Party& party, bool as_json, std::FILE* out, const RunOptions& options = {});
/// Verifies the log of what a party sent and received.
void verify_ledger(const fs::path& folder, std::FILE* out);

/// Simulates a server's run in the new folder `out`, with the sites absent as they were.
RunResult replay(const fs::path& served, const Names& settings, const fs::path& out, const RunOptions& options = {});

}  // namespace medley
