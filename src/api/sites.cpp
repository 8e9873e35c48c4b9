// What those who run a federation's server and sites do.
#include "medley/sites.h"

#include <fmt/chrono.h>

#include "api/call.h"
#include "core/text.h"
#include "data/options.h"
#include "data/reading.h"
#include "federation/plan/options.h"
#include "federation/wire/wire.h"
#include "report/run/run_text.h"
#include "report/table.h"
#include "sites/attendance.h"
#include "sites/folder.h"
#include "sites/server.h"
#include "sites/site.h"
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
  return party.folder.empty() ? kit.folder / "run" : party.folder;
}

Route route_for(const Party& party, const Kit& kit) {
  const Address server = party.address.empty() ? kit.address : Address::parse(party.address);
  return {.server = server, .proxy = settle_proxy(server, party.proxy)};
}

Config stored_config_in(const fs::path& file, const Names& settings, const Methods& methods) {
  Config config = load_config(file, settings, methods);
  keep_stored_rules(config);
  return config;
}

sites::Joining joining_of(const Party& site, const Methods& methods) {
  const Kit kit = kit_for(site, false);
  Names settings = site.settings;
  if (site.data) settings.push_back(options::kDataPath.key + '=' + to_toml(*site.data));
  return {.kit = kit,
          .config = stored_config_in(kit.folder / Kit::kConfig, settings, methods),
          .rehearsal = !site.data,
          .route = route_for(site, kit),
          .out = folder_of(site, kit)};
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

void print_disclosures(const sites::SiteData& site_data, const Experiment& experiment, int site, const Policy& policy,
                       std::FILE* out) {
  Table table({"step", "field", "holds", "type", ">at most"});
  const auto add = [&](const std::string& step, const Schema& schema) {
    for (const Field& field : schema) {
      table.add({step, field.name, std::string(name_of(field.content)), field.describe(),
                 human_bytes(field.most_scalars() * bytes_per_value(field.dtype))});
    }
  };
  add(sites::kSurvey, site_data.survey_schema());
  const bool noise = sites::protection_in(experiment.config()).noise;
  for (const sites::Disclosure& message : sites::disclosures(experiment, site)) {
    if (!noise || message.step != wire::kEvaluate) add(message.step, message.schema);
  }
  const DataSummary& data_summary = experiment.data_summary;
  fmt::print(out, "\nWhat would leave this site\nOnce, on joining:\n");
  fmt::print(out, "  the names of its classes: {}\n",
             printable(fmt::to_string(fmt::join(data_summary.class_names, ", "))));
  const sites::Layout layout = site_data.layout();
  if (!layout.columns.empty()) fmt::print(out, "  the names of its {} columns\n", layout.columns.size());
  if (layout.pixel_range)
    fmt::print(out, "  the range of its pixels: {} to {}\n", layout.pixel_range->low, layout.pixel_range->high);
  fmt::print(out, "  the kind and shape of its samples: {}\n", fmt::join(data_summary.type.shape, "×"));
  fmt::print(out, "  the layers of its network, {}, without weights\n",
             printable(experiment.setup.network_of(site).name()));
  if (noise) {
    fmt::print(out, "After each round: a keyed hash of its saved state\n");
    fmt::print(out,
               "Under noise, its scores, losses and numbers of samples stay here. It answers evaluation with zeros\n");
  } else {
    fmt::print(out, "  its numbers of samples: {} for training and {} for validation\n",
               with_commas(data_summary.clients[site].train_samples),
               with_commas(data_summary.clients[site].validation_samples));
    fmt::print(out, "After each round: the SHA-256 of its saved state, and its number of training samples\n");
  }
  if (wire::may_mask_evaluation(experiment.config())) {
    fmt::print(out, "{}\n",
               policy.releases_evaluation()
                   ? "Its own scores and curves, since the policy has may_send_unmasked"
                   : "Its own scores and curves stay here: the steps of evaluation are answered only under masks");
  }
  fmt::print(out, "If it sits a step out: the reason, such as too few samples\n");
  fmt::print(out, "When a step asks for it, with sizes as they are if no site has more classes or samples:\n{}",
             table.text());
  if (!experiment.protocol.disclosure.empty()) fmt::print(out, "{}.\n", experiment.protocol.disclosure);
  if (policy.least_samples() > 1)
    fmt::print(out, "Prototypes of fewer than {} samples are held back.\n", policy.least_samples());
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
    const ApiCall call(options);
    const Kit kit = kit_for(server, true);
    Address listen = kit.address;
    if (!listen.is_loopback()) listen.host = "::";  // every address of this machine, of IPv4 too
    if (!server.address.empty()) listen = Address::parse(server.address);
    const sites::Serving serving{kit, stored_config_in(kit.folder / Kit::kConfig, server.settings, call.methods()),
                                 listen, folder_of(server, kit)};
    return {serving.out, sites::serve(serving, call.methods(), console)};
  });
}

SiteResult join(const Party& site, const RunOptions& options) {
  return logging_failure(site, [&](sites::Console& console) -> SiteResult {
    const ApiCall call(options);
    const sites::Joining joining = joining_of(site, call.methods());
    const Json result = sites::join(joining, call.methods(), console);
    const fs::path model = joining.out / sites::kModelFolder;
    return {.folder = joining.out,
            .name = joining.kit.name(),
            .rounds = result.at("rounds"),
            .digest = result.at("digest"),
            .accuracy = result.at("accuracy").is_null() ? std::nullopt : Figure(result.at("accuracy").get<double>()),
            .model = fs::exists(model) ? model : fs::path()};
  });
}

// It tells the server nothing but who is asking. What needs no server comes first, so that it can be read without one.
void check_site(const Party& site, std::FILE* out, const RunOptions& options) {
  ApiCall call(options);
  const Methods& methods = call.methods();
  const sites::Joining joining = joining_of(site, methods);
  const Kit& kit = joining.kit;
  fmt::print(out, "Certificate: {}, valid until {:%FT%TZ}\n", printable(kit.subject_of(kit.party).name),
             kit.credentials().expires);
  std::fflush(out);
  const Policy policy(kit.folder / Kit::kPolicy);
  sites::SiteData site_data(joining.config, methods, kit, joining.rehearsal);
  const Experiment experiment = site_data.experiment(site_data.presumed_agreement());
  fmt::print(out, "Data: {}{}\nMethod: {}\n", printable(joining.config[options::kDataPath]),
             joining.rehearsal ? " (a rehearsal on this site's share)" : "", experiment.method.name);
  for (const std::string& note : experiment.corpus.preparation->notes) call.observer().note("note: " + note);
  call.warn_of(site_data.take_warnings());
  print_disclosures(site_data, experiment, kit.party, policy, out);
  std::fflush(out);

  site_data.require_allowed(policy);
  for (const sites::Disclosure& message : sites::disclosures(experiment, kit.party))
    policy.check_schema(message.step, message.schema);
  fmt::print(out, "\nPolicy: {} allows all of this\n", printable((kit.folder / Kit::kPolicy).string()));
  std::fflush(out);
  const Json status = ask_status(kit, joining.route, kSecondsForAStatus);
  sites::require_settings(joining.config, methods, status.at("settings"), "the server");
  fmt::print(out, "Server: {} is trusted, accepts this site, and has the same settings\n", joining.route.server.text());
}

void show_status(const Party& party, bool as_json, std::FILE* out, const RunOptions& options) {
  const ApiCall call(options);
  const Kit kit = Kit::open(party.kit);
  const Route route = route_for(party, kit);
  Json status = ask_status(kit, route, kSecondsForAStatus);
  status.erase("settings");
  const bool serving = is_serving(kit.credentials(), route, kSecondsForAStatus);
  status["health"] = serving ? "SERVING" : "NOT_SERVING";
  if (as_json) {
    fmt::print(out, "{}", json_text(status));
  } else {
    const auto text = [](const Json& value) { return printable(value.get<std::string>()); };
    Table table({"site", "state"});
    for (const Json& site : status.at("sites")) table.add({text(site.at("name")), text(site.at("state"))});
    fmt::print(
        out, "{} at {}: {}, round {} of {}{}; health {}\n{}", text(status.at("method")), route.server.text(),
        text(status.at("state")), status.at("round").get<int>(), status.at("rounds").get<int>(),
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
