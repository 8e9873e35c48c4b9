// What the keeper of a federation's certificates does.
#include "api/call.h"
#include "core/text.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "export/exported.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "formats/tables/cells.h"
#include "medley/sites.h"
#include "report/wording.h"
#include "sites/agreement.h"
#include "sites/kit_config.h"
#include "sites/proposal.h"
#include "transport/identity/authority.h"
#include "transport/identity/policy.h"

namespace medley {
namespace {

std::set<int> keyless_sites(const Names& wanted, const Provisioning& what) {
  std::set<int> keyless;
  for (const std::string& name : wanted) {
    const size_t before = keyless.size();
    for (int site = 0; site < what.sites; ++site) {
      if (name == "all" || folded(name) == folded(Kit::name_of(site, what.names))) keyless.insert(site);
    }
    if (keyless.size() > before) continue;
    throw InputError("--own-key {}: name each site once, from {} to {}, or write all", name,
                     Kit::name_of(0, what.names), Kit::name_of(what.sites - 1, what.names));
  }
  return keyless;
}

void tell_of_masks(const sites::KitConfig& settled, std::FILE* out) {
  if (settled.masked_by_default)
    fmt::print(out,
               "The sites' sums will be masked. privacy.secure_aggregation = false would send them as they are.\n");
}

// Only files that `medley export` wrote, and that make a whole model.
void add_model(const fs::path& model, std::map<std::string, std::string>& files) {
  constexpr int64_t kMaxBytes = int64_t{16} << 30U;
  read_export(model);
  for (const fs::path& file : fs::directory_iterator(fs::is_directory(model) ? model : model.parent_path())) {
    if (fs::is_regular_file(file))
      files[fs::path(sites::Proposal::kModel) / file.filename()] = read_file(file, kMaxBytes);
  }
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

  const auto settled =
      sites::KitConfig::of(call.config_of(study), sites::StudyKind::kTraining, call.methods(), call.observer());
  what.config = sites::given_settings(settled.config);
  what.dictionary = settled.dictionary;
  what.sites = settled.sites;
  what.names = settled.config[options::kSiteNames];
  what.keyless = keyless_sites(request.own_keys, what);
  what.policy = Policy::first_draft({settled.config[options::kMethod]});
  Authority::provision(kits, what);

  const auto kit = [&](int party) { return printable(shell_word((kits / Kit::name_of(party, what.names)).string())); };
  fmt::print(out, "Made kits for a server at {} and {}. Give each party its own folder alone.\n", what.address.text(),
             report::count_of(what.sites, "site"));
  tell_of_masks(settled, out);
  if (own && !signs) {
    fmt::print(out, "Have your authority sign each kit's {}, and save its answer there as {}.\n", Kit::kRequest,
               Kit::kCertificate);
  } else {
    fmt::print(out, "Keep {} to yourself: it can admit anyone.\n", printable((kits / "authority").string()));
  }
  if (!what.keyless.empty()) fmt::print(out, "A site with its own key begins with: medley certificate request KIT\n");
  fmt::print(out, "\n  medley serve {}\n  medley join {} --data PATH\n", kit(Kit::kServerParty), kit(0));
}

void admit_site(const fs::path& kits, const std::string& name, bool own_key, int days, std::FILE* out) {
  const Kit kit = Authority::admit(kits, name, Policy::first_draft({}), own_key, pki::Period::of_days(days));
  fmt::print(out, "Made {}. Give it to {} alone, and name that site in sites.names when you propose a study.\n",
             printable(kit.folder.string()), printable(name));
  if (own_key) fmt::print(out, "The site begins with: medley certificate request KIT\n");
  if (fs::exists(kit.folder / Kit::kRequest))
    fmt::print(out, "Have your authority sign its {}, and save the answer there as {}.\n", Kit::kRequest,
               Kit::kCertificate);
}

fs::path propose(const fs::path& kit, const StudyProposal& proposal, std::FILE* out, const RunOptions& options) {
  using sites::StudyKind;
  ApiCall call(options);
  const Kit server = Kit::open(kit);
  if (server.party != Kit::kServerParty)
    throw InputError("{} is the kit of {}. A study is proposed with the server's", kit.string(), server.name());
  if (proposal.describe && !proposal.model.empty())
    throw InputError("a study describes or evaluates, and does not do both");
  sites::Proposal study{.folder = sites::Proposal::place_in(server, proposal.name),
                        .federation = server.federation,
                        .name = proposal.name};
  if (proposal.describe) study.kind = StudyKind::kDescription;
  if (!proposal.model.empty()) study.kind = StudyKind::kEvaluation;

  const bool as_first = proposal.study.config.empty();
  Config config = call.config_of({as_first ? kit / Kit::kConfig : proposal.study.config, proposal.study.settings});
  config.set_default(options::kSiteNames, server.all_names());
  if (config[options::kSiteNames].empty()) config.refuse(options::kSiteNames, "a study needs a site");
  const auto settled = sites::KitConfig::of(std::move(config), study.kind, call.methods(), call.observer());
  study.sites = settled.config[options::kSiteNames];
  std::map<std::string, std::string> files{{Kit::kConfig, sites::given_settings(settled.config)}};
  if (!settled.dictionary.empty()) files[Kit::kDictionary] = settled.dictionary;
  if (study.kind == StudyKind::kEvaluation) add_model(proposal.model, files);
  study.write(files);

  const std::string folder = printable(shell_word(study.folder.string()));
  fmt::print(out, "Made the study {} for {}. Send each the folder {}.\nIts SHA-256 is {}.\n", printable(study.name),
             printable(report::list_of(study.sites)), folder, sites::Proposal::open(study.folder).sha256);
  tell_of_masks(settled, out);
  const Names first = server.all_names();
  for (const std::string& name : study.sites) {
    if (std::ranges::count(first, name) == 0)
      fmt::print(out, "{} had no part in the first study. If it has no kit yet, `medley admit` makes one.\n",
                 printable(name));
  }
  fmt::print(out, "\n  medley approve KIT {} --data PATH\n  medley serve {} --study {}\n", folder,
             printable(shell_word(kit.string())), printable(shell_word(study.name)));
  return study.folder;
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
