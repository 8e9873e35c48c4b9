// What those who run a federation's server and sites do.
#include "medley/sites.h"

#include <fmt/chrono.h>

#include "api/call.h"
#include "core/text.h"
#include "data/options.h"
#include "data/reading.h"
#include "data/reading_options.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "report/table.h"
#include "sites/agreement.h"
#include "sites/folder.h"
#include "sites/server/attendance.h"
#include "sites/server/server.h"
#include "sites/server/short_studies.h"
#include "sites/site/site.h"
#include "transport/proxy.h"
#include "transport/spoke.h"

namespace medley {
namespace {

constexpr double kSecondsForAStatus = 20;

Kit kit_for(const Party& party, bool server) {
  require_grpc();
  Kit kit = Kit::open(party.kit);
  if ((kit.party == Kit::kServerParty) == server) return kit;
  throw InputError("{} is the kit of {}; run it with `medley {}`", kit.folder.string(),
                   server ? kit.name() : "the server", server ? "join" : "serve");
}

fs::path folder_of(const Party& party, const Kit& kit) {
  if (!party.folder.empty()) return party.folder;
  return kit.study.empty() ? kit.folder / "run" : kit.folder / "runs" / kit.study;
}

// The one that `--study` names, or else the kit's first.
sites::Proposal study_of(const Party& party, const Kit& kit) {
  if (!party.study.empty()) return sites::Proposal::approved_in(kit, party.study);
  if (!fs::exists(kit.folder / Kit::kConfig) && kit.sites == 1 && !kit.names.empty())
    throw InputError("{} was admitted after the first study, so name one that it has approved, with --study",
                     kit.name());
  return {.folder = kit.folder};
}

Kit party_of(const sites::Proposal& study, const Kit& kit) { return study.name.empty() ? kit : study.seen_from(kit); }

Route route_for(const Party& party, const Kit& kit) {
  const Address server = party.address.empty() ? kit.address : Address::parse(party.address);
  return {.server = server, .proxy = settle_proxy(server, party.proxy)};
}

Config stored_config_in(const fs::path& file, const Names& settings, const Methods& methods) {
  Config config = load_config(file, settings, methods);
  keep_stored_rules(config);
  return config;
}

Config config_for(const Kit& kit, const sites::Proposal& study, Names settings, const Methods& methods) {
  // A study that does not train names no method, and the default one would refuse some tasks.
  if (study.kind != sites::StudyKind::kTraining) settings.push_back(options::kMethod.key + "=local");
  Config config = stored_config_in(study.folder / Kit::kConfig, settings, methods);
  if (config[options::kSiteNames] != kit.names)
    config.refuse(options::kSiteNames, "the sites keep the names that the study began with");
  return config;
}

sites::Joining joining_of(const Party& site, const Kit& own, const sites::Proposal& study, const Methods& methods) {
  const Kit kit = party_of(study, own);
  Names settings = site.settings;
  if (site.data) settings.push_back(options::kDataPath.key + '=' + to_toml(*site.data));
  if (!site.mapping.empty()) settings.push_back(options::kColumnMapping.key + '=' + to_toml(site.mapping.string()));
  if (const fs::path usual = kit.folder / Kit::kMapping; site.data && fs::exists(usual))
    settings.insert(settings.begin(), options::kColumnMapping.key + '=' + to_toml(usual.string()));
  return {.kit = kit,
          .config = config_for(kit, study, settings, methods),
          .rehearsal = !site.data,
          .route = route_for(site, kit),
          .out = folder_of(site, kit),
          .kind = study.kind,
          .model = study.folder / sites::Proposal::kModel,
          .keep_sent = site.keep_sent};
}

sites::Joining joining_of(const Party& site, const Methods& methods) {
  const Kit kit = kit_for(site, false);
  return joining_of(site, kit, study_of(site, kit), methods);
}

std::string remark_on(const Json& site) {
  const std::string waiting = site.contains("step") ? fmt::format("{} for {}", site.at("step").get<std::string>(),
                                                                  human_duration(site.at("seconds")))
                                                    : "";
  if (!site.contains("why"))
    return site.value("late", false) ? "late: at " + waiting : (waiting.empty() ? "" : "at " + waiting);
  return (site.value("late", false) ? "late: " : "") + site.at("why").get<std::string>();
}

// Whoever reads the logs must find the last word among them.
template <class Work>
auto logging_failure(const Party& party, const Work& work) {
  sites::Console console(party.json_logs);
  try {
    return work(console);
  } catch (const std::exception& error) {
    const Event stopped{.warning = true, .name = "stopped", .text = error.what()};
    party.json_logs ? console.tell(stopped) : console.record(stopped);
    throw;
  }
}

}  // namespace

void verify_ledger(const fs::path& folder, std::FILE* out) {
  const fs::path papers = fs::exists(sites::server_papers(folder)) ? sites::server_papers(folder) : folder;
  const Ledger::Totals totals = Ledger::verify(papers / Ledger::kFile);
  fmt::print(out, "Ledger: {} messages, {} sent and {} received. The chain is whole, and ends in {}\n",
             with_commas(totals.entries), human_bytes(totals.bytes_sent), human_bytes(totals.bytes_received),
             totals.head);
}

RunResult serve(const Party& server, const RunOptions& options) {
  return logging_failure(server, [&](sites::Console& console) -> RunResult {
    ApiCall call(options);
    const Kit own = kit_for(server, true);
    const sites::Proposal study = study_of(server, own);
    const Kit kit = party_of(study, own);
    Address listen = kit.address;
    if (!listen.is_loopback()) listen.host = "::";  // every address of this machine, of IPv4 too
    if (!server.address.empty()) listen = Address::parse(server.address);
    const sites::Serving serving{kit, config_for(kit, study, server.settings, call.methods()), listen,
                                 folder_of(server, kit)};
    if (study.kind == sites::StudyKind::kTraining) return {serving.out, sites::serve(serving, call.methods(), console)};
    console.watch_expiry(kit, kit.credentials());
    call.observer().note(study.kind == sites::StudyKind::kDescription
                             ? sites::serve_description(serving, console)
                             : sites::serve_evaluation(serving, study.folder / sites::Proposal::kModel, console));
    return {serving.out};
  });
}

SiteResult join(const Party& site, const RunOptions& options) {
  return logging_failure(site, [&](sites::Console& console) -> SiteResult {
    const ApiCall call(options);
    const sites::Joining joining = joining_of(site, call.methods());
    const Json result = sites::join(joining, call.methods(), console);
    if (joining.kind != sites::StudyKind::kTraining) return {.folder = joining.out, .name = joining.kit.name()};
    const fs::path model = joining.out / sites::kModelFolder;
    return {.folder = joining.out,
            .name = joining.kit.name(),
            .rounds = result.at("rounds"),
            .digest = result.at("digest"),
            .accuracy = result.at("accuracy").is_null() ? std::nullopt : Figure(result.at("accuracy").get<double>()),
            .model = fs::exists(model) ? model : fs::path()};
  });
}

void check_site(const Party& site, std::FILE* out, const RunOptions& options) {
  ApiCall call(options);
  const sites::Joining joining = joining_of(site, call.methods());
  const Kit& kit = joining.kit;
  fmt::print(out, "Certificate: {}, valid until {:%FT%TZ}\n", printable(kit.subject_of(kit.party).name),
             kit.credentials().expires);
  std::fflush(out);
  sites::check(joining, call.methods(), true, call.observer(), out);
}

bool approve(const Party& site, const fs::path& proposal, const std::function<bool()>& confirm, std::FILE* out,
             const RunOptions& options) {
  constexpr int64_t kMaxConfigBytes = int64_t{1} << 20U;
  constexpr std::array kPurposes{"trains a model", "only describes the sites' data", "only evaluates a finished model"};
  ApiCall call(options);
  const Kit kit = kit_for(site, false);
  const sites::Proposal study = sites::Proposal::open(proposal);
  const sites::Joining joining = joining_of(site, kit, study, call.methods());
  fmt::print(out, "{}\n",
             printable(fmt::format("The study {} {}, with {}.\nIts SHA-256 is {}, and its settings are:\n\n{}",
                                   study.name, kPurposes[static_cast<size_t>(study.kind)], first_few(study.sites, 30),
                                   study.sha256, read_file(proposal / Kit::kConfig, kMaxConfigBytes))));
  std::fflush(out);
  sites::check(joining, call.methods(), false, call.observer(), out);
  if (!confirm()) return false;
  study.approve_in(kit);
  fmt::print(out, "Approved. Take part with: medley join {} --study {} --data {}\n",
             printable(shell_word(site.kit.string())), printable(shell_word(study.name)),
             site.data ? printable(shell_word(*site.data)) : "PATH");
  return true;
}

void show_status(const Party& party, bool as_json, std::FILE* out, const RunOptions& options) {
  const ApiCall call(options);
  const Kit kit = Kit::open(party.kit);
  const Route route = route_for(party, kit);
  Json status = ask_status(kit, route, kSecondsForAStatus);
  for (const char* for_checks : {"settings", "expected", "public_sha256"}) status.erase(for_checks);
  const bool serving = is_serving(kit.credentials(), route, kSecondsForAStatus);
  status["health"] = serving ? "SERVING" : "NOT_SERVING";
  if (as_json) {
    fmt::print(out, "{}", json_text(status));
  } else {
    const auto text = [](const Json& value) { return printable(value.get<std::string>()); };
    Table table({"site", "state", "remark"});
    for (const Json& site : status.at("sites"))
      table.add({text(site.at("name")), text(site.at("state")), printable(remark_on(site))});
    const int rounds = status.at("rounds");
    fmt::print(
        out, "{}{} at {}: {}{}{}; health {}\n{}",
        status.contains("study") ? "The study " + text(status.at("study")) + ", " : "", text(status.at("method")),
        route.server.text(), text(status.at("state")),
        rounds == 0 ? "" : fmt::format(", round {} of {}", status.at("round").get<int>(), rounds),
        status.contains("accuracy") ? fmt::format(", accuracy {:.2f}%", 100 * status.at("accuracy").get<double>()) : "",
        text(status.at("health")), table.text());
  }
  if (!serving) throw RunError("the server fails its health check");
}

RunResult replay(const fs::path& served, const Names& settings, const fs::path& out, const RunOptions& options) {
  ApiCall call(options);
  if (!fs::exists(sites::served_config(served)))
    throw InputError("{} is not the run folder of `medley serve`", served.string());
  RunFolder::require_free(out);
  const Experiment experiment =
      prepare(stored_config_in(sites::served_config(served), settings, call.methods()), call.methods());
  return {out, sites::replay(experiment, sites::read_attendance(served), RunFolder::create(out, experiment),
                             call.observer())};
}

}  // namespace medley
