// The commands of whoever keeps a federation's certificates.
#include "cli/commands.h"

namespace medley::cli {
namespace {

int days_in(const Arguments& arguments) {
  return static_cast<int>(arguments.number("--days").value_or(KitRequest().days));
}

void provision_command(const Arguments& arguments, const RunOptions& options) {
  const KitRequest request{.address = arguments.text("--address"),
                           .days = days_in(arguments),
                           .own_keys = arguments.all("--own-key"),
                           .authority = arguments.text("--authority"),
                           .authority_key = arguments.text("--authority-key")};
  provision(study_in(arguments), request, arguments.text("--out"), stdout, options);
}

void admit_command(const Arguments& arguments, const RunOptions& /*options*/) {
  admit_site(arguments.text("DIR"), arguments.text("NAME"), arguments.has("--own-key"), days_in(arguments), stdout);
}

void propose_command(const Arguments& arguments, const RunOptions& options) {
  const StudyProposal proposal{.name = arguments.text("NAME"),
                               .study = {arguments.text("CONFIG"), arguments.all("--set")},
                               .describe = arguments.has("--describe"),
                               .model = arguments.text("--evaluate")};
  propose(arguments.text("KIT"), proposal, stdout, options);
}

void request_command(const Arguments& arguments, const RunOptions& /*options*/) {
  request_certificate(arguments.text("KIT"), stdout);
}

void sign_command(const Arguments& arguments, const RunOptions& /*options*/) {
  sign_certificate(arguments.text("DIR"), arguments.text("PARTY"), arguments.text("REQUEST"), days_in(arguments),
                   stdout);
}

void renew_command(const Arguments& arguments, const RunOptions& /*options*/) {
  renew_certificate(arguments.text("DIR"), arguments.text("PARTY"), days_in(arguments), stdout);
}

void revoke_command(const Arguments& arguments, const RunOptions& /*options*/) {
  revoke_certificates(arguments.text("DIR"), arguments.text("PARTY"), stdout);
}

}  // namespace

Commands provision_commands() {
  const Flag folder{.name = "DIR", .help = "The folder that `medley provision` made", .required = true};
  const Flag party{.name = "PARTY", .help = "server, or a site's name", .required = true};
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
          {"admit",
           "Make a kit for a further site, which can join later studies",
           {folder,
            {.name = "NAME", .help = "The new site's", .required = true},
            {"--own-key", "The site makes its own key"},
            days},
           admit_command},
          {"propose",
           "Make a further study for the sites to approve",
           {{.name = "KIT", .help = "The server's folder from `medley provision`", .required = true},
            {.name = "NAME", .help = "The study's", .required = true},
            {.name = "CONFIG", .help = "A TOML file; by default that of the first study"},
            set_flag(),
            {"--describe", "Only make the cohort table"},
            {"--evaluate", "Only evaluate this exported model", "MODEL"}},
           propose_command},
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
