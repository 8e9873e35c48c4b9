// What the keeper of a federation's certificates does.
#include "api/call.h"
#include "core/text.h"
#include "data/download/catalogue.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/sources/source.h"
#include "data/split/partition.h"
#include "federation/plan/experiment.h"
#include "federation/plan/options.h"
#include "medley/sites.h"
#include "privacy/options.h"
#include "report/wording.h"
#include "sites/agreement.h"
#include "transport/identity/authority.h"
#include "transport/identity/policy.h"

namespace medley {
namespace {

bool has_data(const Config& config) {
  std::error_code unreadable;
  const KnownData* known = find_known_data(config[options::kDataPath]);
  return fs::exists(config.path_of(options::kDataPath), unreadable) || (known != nullptr && find_installed(*known));
}

// The config that goes into the kits. It has only the keys that were given, since other defaults depend on a site's
// data. If the data is here, the config is tried on it, and says how it was read, so that all sites read theirs alike.
void settle_kit_config(Config& config, ApiCall& call) {
  const Methods& methods = call.methods();
  for (const Declaration& option : all_options(methods)) {
    if (option.key != options::kDataPath.key && option.key != options::kPublicPath.key &&
        !option.key.ends_with(".generator"))
      continue;
    const Option<std::string> named(option.key, std::nullopt, "");
    std::error_code unreadable;
    if (config.given(named) && fs::exists(config.path_of(named), unreadable))
      config.set(named, config.path_of(named).string());
  }
  config.set_default(options::kRules, kNewestRules);
  if (config.given(options::kGroup) || config.given(options::kModelList)) configured_blueprints(config);
  if (has_data(config)) {
    Corpus corpus = load_configured_data(config);
    Config trial = config;
    Split split = partition(corpus, trial, trial[options::kSeed], trial[options::kBatch], corpus.warnings);
    const Experiment tried = prepare(std::move(trial), methods, std::move(corpus), std::move(split));
    call.warn_of(tried.corpus.warnings);
    config.set(options::kClients, int64_t{tried.setup.clients});
    if (config.given(options::kWeights)) config.set(options::kWeights, tried.config()[options::kWeights]);
  } else if (!config.given(options::kClients)) {
    config.refuse(options::kDataPath, "the data is not here, so say how many sites there are, in split.clients");
  } else {
    call.observer().note("The config's data is not here, so the config was not tried on it. Each site needs --data.");
  }
}

// Exact sums tell much about a site's rows, so they are masked where that can be done and the config is silent.
bool mask_if_exact(Config& config, const Methods& methods) {
  constexpr int64_t kFewest = 3;
  if (!method_of(config, methods).exact_sums || config.given(options::kSecureSum) ||
      part_of(config[options::kClients], config[options::kParticipation]) < kFewest)
    return false;
  config.set(options::kSecureSum, true);
  return true;
}

std::set<int> keyless_sites(const Names& names, int sites) {
  std::set<int> keyless;
  for (const std::string& name : names) {
    const size_t before = keyless.size();
    for (int site = 0; site < sites; ++site) {
      if (name == "all" || name == Kit::name_of(site)) keyless.insert(site);
    }
    if (keyless.size() > before) continue;
    throw InputError("--own-key {}: name each site once, from site-0 to {}, or write all", name,
                     Kit::name_of(sites - 1));
  }
  return keyless;
}

void tell_of_certificate(const fs::path& path, const std::string& party, std::FILE* out) {
  fmt::print(out, "Wrote {}. Send it to {}, to replace the one in its kit.\n", printable(path.string()),
             printable(party));
}

}  // namespace

void provision(const Study& study, const KitRequest& request, const fs::path& kits, std::FILE* out,
               const RunOptions& options) {
  ApiCall call(options);
  const bool own = !request.authority.empty();
  const bool signs = !request.authority_key.empty();
  Provisioning what{.address = Address::parse(request.address), .days = request.days};
  if (what.address.port == 0 || what.address.host == "0.0.0.0" || what.address.host == "::") {
    throw InputError("--address {}: give the name and port that the sites will dial", what.address.text());
  }
  if (signs && !own) throw InputError("--authority-key needs --authority");
  if (own) what.own_authority.certificates = read_pem(request.authority);
  if (signs) what.own_authority.key = read_secret(request.authority_key);
  if (own) pki::Trust{what.own_authority.certificates}.check(request.authority.string());

  Config config = call.config_of(study);
  settle_kit_config(config, call);
  const bool masked = mask_if_exact(config, call.methods());
  what.config = sites::given_settings(config);
  if (config[options::kClients] > Kit::kMostSites) {
    config.refuse(options::kClients, fmt::format("a federation has at most {} sites", with_commas(Kit::kMostSites)));
  }
  what.sites = static_cast<int>(config[options::kClients]);
  sites::require_fit_for_sites(config, what.sites);
  what.keyless = keyless_sites(request.own_keys, what.sites);
  what.policy = Policy::first_draft(config[options::kMethod]);
  Authority::provision(kits, what);

  const auto kit = [&](int party) { return printable(shell_word((kits / Kit::name_of(party)).string())); };
  fmt::print(out, "Made kits for a server at {} and {}. Give each party its own folder alone.\n", what.address.text(),
             report::count_of(what.sites, "site"));
  if (masked)
    fmt::print(out,
               "The sites' sums will be masked. privacy.secure_aggregation = false would send them as they are.\n");
  if (own && !signs) {
    fmt::print(out, "Have your authority sign each kit's {}, and save its answer there as {}.\n", Kit::kRequest,
               Kit::kCertificate);
  } else {
    fmt::print(out, "Keep {} to yourself: it can admit anyone.\n", printable((kits / "authority").string()));
  }
  if (!what.keyless.empty()) fmt::print(out, "A site with its own key begins with: medley certificate request KIT\n");
  fmt::print(out, "\n  medley serve {}\n  medley join {} --data PATH\n", kit(Kit::kServerParty), kit(0));
}

void request_certificate(const fs::path& kit, std::FILE* out) {
  const fs::path request = Kit::open(kit).request_certificate();
  fmt::print(out, "Wrote {}. Send it to the authority; it holds no secret. Its SHA-256 is {}.\n",
             printable(request.string()), hash_file(request));
}

void sign_certificate(const fs::path& kits, const std::string& party, const fs::path& request, int days,
                      std::FILE* out) {
  tell_of_certificate(Authority(kits).sign(party, request, pki::Period::of_days(days)), party, out);
}

void renew_certificate(const fs::path& kits, const std::string& party, int days, std::FILE* out) {
  tell_of_certificate(Authority(kits).renew(party, pki::Period::of_days(days)), party, out);
}

void revoke_certificates(const fs::path& kits, const std::string& party, std::FILE* out) {
  fmt::print(out, "Wrote {}. Copy it into the server's kit, where it takes effect at once, and into the sites' kits.\n",
             printable(Authority(kits).revoke(party).string()));
}

}  // namespace medley
