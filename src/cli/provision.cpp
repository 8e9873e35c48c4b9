// The commands of whoever keeps a federation's certificates.
#include "cli/provision.h"

#include "cli/terminal.h"
#include "core/text.h"
#include "data/catalogue.h"
#include "data/options.h"
#include "data/partition.h"
#include "data/reading_options.h"
#include "data/source.h"
#include "privacy/options.h"
#include "report/wording.h"
#include "runtime/experiment.h"
#include "runtime/options.h"
#include "sites/agreement.h"
#include "transport/authority.h"
#include "transport/policy.h"

namespace medley::cli {
namespace {

constexpr int kDefaultDays = 365;

int days_in(const Arguments& arguments) { return static_cast<int>(arguments.number("--days").value_or(kDefaultDays)); }

bool has_data(const Config& config) {
  std::error_code unreadable;
  const KnownData* known = find_known_data(config[options::kDataPath]);
  return fs::exists(config.path_of(options::kDataPath), unreadable) || (known != nullptr && find_installed(*known));
}

// The config that goes into the kits. It has only the keys that were given, since other defaults depend on a site's
// data. If the data is here, the config is tried on it, and says how it was read, so that all sites read theirs alike.
void settle_kit_config(Config& config, const Methods& methods) {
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
    for (const std::string& warning : tried.corpus.warnings) TerminalObserver().warning(warning);
    config.set(options::kClients, int64_t{tried.setup.clients});
    if (config.given(options::kWeights)) config.set(options::kWeights, tried.config()[options::kWeights]);
  } else if (!config.given(options::kClients)) {
    config.refuse(options::kDataPath, "the data is not here, so say how many sites there are, in split.clients");
  } else {
    std::fputs("The config's data is not here, so the config was not tried on it. Each site needs --data.\n", stderr);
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

void provision_command(const Arguments& arguments, const Methods& methods) {
  Provisioning what{.address = Address::parse(arguments.text("--address")), .days = days_in(arguments)};
  if (what.address.port == 0 || what.address.host == "0.0.0.0" || what.address.host == "::") {
    throw InputError("--address {}: give the name and port that the sites will dial", what.address.text());
  }
  if (arguments.has("--authority-key") && !arguments.has("--authority"))
    throw InputError("--authority-key needs --authority");
  if (arguments.has("--authority")) what.own_authority.certificates = read_pem(arguments.text("--authority"));
  if (arguments.has("--authority-key")) what.own_authority.key = read_secret(arguments.text("--authority-key"));
  if (arguments.has("--authority")) pki::Trust{what.own_authority.certificates}.check(arguments.text("--authority"));

  Config config = load_config(arguments.text("CONFIG"), arguments.all("--set"), methods);
  settle_kit_config(config, methods);
  const bool masked = mask_if_exact(config, methods);
  what.config = sites::given_settings(config);
  if (config[options::kClients] > Kit::kMostSites) {
    config.refuse(options::kClients, fmt::format("a federation has at most {} sites", with_commas(Kit::kMostSites)));
  }
  what.sites = static_cast<int>(config[options::kClients]);
  sites::require_fit_for_sites(config, what.sites);
  what.keyless = keyless_sites(arguments.all("--own-key"), what.sites);
  what.policy = Policy::first_draft(config[options::kMethod]);
  const fs::path out = arguments.text("--out");
  Authority::provision(out, what);

  const auto kit = [&](int party) { return printable(shell_word((out / Kit::name_of(party)).string())); };
  fmt::print("Made kits for a server at {} and {}. Give each party its own folder alone.\n", what.address.text(),
             report::count_of(what.sites, "site"));
  if (masked)
    fmt::print("The sites' sums will be masked. privacy.secure_aggregation = false would send them as they are.\n");
  if (arguments.has("--authority") && !arguments.has("--authority-key")) {
    fmt::print("Have your authority sign each kit's {}, and save its answer there as {}.\n", Kit::kRequest,
               Kit::kCertificate);
  } else {
    fmt::print("Keep {} to yourself: it can admit anyone.\n", printable((out / "authority").string()));
  }
  if (!what.keyless.empty()) fmt::print("A site with its own key begins with: medley certificate request KIT\n");
  fmt::print("\n  medley serve {}\n  medley join {} --data PATH\n", kit(Kit::kServerParty), kit(0));
}

void tell_of_certificate(const fs::path& path, const std::string& party) {
  fmt::print("Wrote {}. Send it to {}, to replace the one in its kit.\n", printable(path.string()), printable(party));
}

void request_command(const Arguments& arguments, const Methods& /*methods*/) {
  const fs::path request = Kit::open(arguments.text("KIT")).request_certificate();
  fmt::print("Wrote {}. Send it to the authority; it holds no secret. Its SHA-256 is {}.\n",
             printable(request.string()), hash_file(request));
}

void sign_command(const Arguments& arguments, const Methods& /*methods*/) {
  const std::string party = arguments.text("PARTY");
  const fs::path request = arguments.text("REQUEST");
  tell_of_certificate(Authority(arguments.text("DIR")).sign(party, request, pki::Period::of_days(days_in(arguments))),
                      party);
}

void renew_command(const Arguments& arguments, const Methods& /*methods*/) {
  const std::string party = arguments.text("PARTY");
  tell_of_certificate(Authority(arguments.text("DIR")).renew(party, pki::Period::of_days(days_in(arguments))), party);
}

void revoke_command(const Arguments& arguments, const Methods& /*methods*/) {
  const fs::path list = Authority(arguments.text("DIR")).revoke(arguments.text("PARTY"));
  fmt::print("Wrote {}. Copy it into the server's kit, where it takes effect at once, and into the sites' kits.\n",
             printable(list.string()));
}

}  // namespace

Commands provision_commands() {
  const Flag folder{.name = "DIR", .help = "The folder that `medley provision` made", .required = true};
  const Flag party{.name = "PARTY", .help = "server, or a site such as site-0", .required = true};
  const Flag days{.name = "--days",
                  .help = "How long a certificate is valid; by default 365",
                  .value = "N",
                  .range = {{1, 36'500}}};
  return {{"provision",
           "Make the certificates and kits for a federation of real sites",
           {config_flag(),
            {.name = "--address", .help = "Where the sites find the server", .value = "HOST:PORT", .required = true},
            {.name = "--out", .help = "A new folder for the kits", .value = "DIR", .required = true},
            set_flag(),
            days,
            {.name = "--own-key", .help = "A site that makes its own key, or all", .value = "SITE", .repeated = true},
            {"--authority", "Your own authority's certificates, up to the root, in PEM form", "FILE"},
            {"--authority-key", "Its key. Without it, each kit gets a request for it to sign", "FILE"}},
           provision_command},
          {"certificate request",
           "Make a key that stays in this kit, and a request for its certificate",
           {{.name = "KIT", .help = "The party's folder", .required = true}},
           request_command},
          {"certificate sign",
           "Answer a party's request",
           {folder, party, {.name = "REQUEST", .help = "Its request.pem", .required = true}, days},
           sign_command},
          {"certificate renew", "Certify a party's key again", {folder, party, days}, renew_command},
          {"certificate revoke", "Revoke all of a party's certificates", {folder, party}, revoke_command}};
}

}  // namespace medley::cli
