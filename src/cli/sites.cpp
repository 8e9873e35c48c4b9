// The commands of those who run a federation's server and sites.
#include <fmt/chrono.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/provision.h"
#include "cli/terminal.h"
#include "core/text.h"
#include "data/options.h"
#include "data/reading.h"
#include "report/results.h"
#include "report/table.h"
#include "runtime/options.h"
#include "runtime/wire.h"
#include "sites/attendance.h"
#include "sites/folder.h"
#include "sites/server.h"
#include "sites/site.h"
#include "transport/proxy.h"
#include "transport/spoke.h"

namespace medley::cli {
namespace {

constexpr double kSecondsForAStatus = 20;

Kit kit_for(const Arguments& arguments, bool server) {
  require_grpc();
  Kit kit = Kit::open(arguments.text("KIT"));
  if ((kit.party == Kit::kServerParty) == server) return kit;
  throw InputError("{} is the kit of {}; run it with `medley {}`", kit.folder.string(),
                   server ? kit.name() : "the server", server ? "join" : "serve");
}

fs::path out_for(const Arguments& arguments, const Kit& kit) {
  return arguments.has("--out") ? fs::path(arguments.text("--out")) : kit.folder / "run";
}

Route route_for(const Arguments& arguments, const Kit& kit) {
  const Address server = arguments.has("--address") ? Address::parse(arguments.text("--address")) : kit.address;
  return {.server = server, .proxy = settle_proxy(server, arguments.text("--proxy"))};
}

Config config_of(const fs::path& file, const Names& settings, const Methods& methods) {
  Config config = load_config(file, settings, methods);
  keep_stored_rules(config);
  return config;
}

// Whoever reads the logs must find the last word among them.
Json logging_failure(const Arguments& arguments, const std::function<Json(sites::Console&)>& work) {
  sites::Console console(arguments.has("--json-logs"));
  try {
    return work(console);
  } catch (const std::exception& error) {
    const Event stopped{.warning = true, .name = "stopped", .text = error.what()};
    if (arguments.has("--json-logs")) {
      console.tell(stopped);
      ::close(STDERR_FILENO);  // or main() would add the same as plain text
    } else {
      console.record(stopped);
    }
    throw;
  }
}

void print_ledger(const fs::path& folder) {
  const Ledger::Totals totals = Ledger::verify(folder / Ledger::kFile);
  fmt::print("Ledger: {} messages, {} sent and {} received. The chain is whole, and ends in {}\n",
             with_commas(totals.entries), human_bytes(totals.bytes_sent), human_bytes(totals.bytes_received),
             totals.head);
}

void serve_command(const Arguments& arguments, const Methods& methods) {
  const Kit kit = kit_for(arguments, true);
  Address listen = kit.address;
  if (!listen.is_loopback()) listen.host = "::";  // every address of this machine, of IPv4 too
  if (arguments.has("--listen")) listen = Address::parse(arguments.text("--listen"));
  const fs::path out = out_for(arguments, kit);
  const Json summary = logging_failure(arguments, [&](sites::Console& console) {
    return sites::serve({kit, config_of(kit.folder / Kit::kConfig, arguments.all("--set"), methods), listen, out},
                        methods, console);
  });
  fmt::print("{}Run folder: {}\n", describe_run(summary), printable(fs::absolute(out).string()));
  print_ledger(sites::server_papers(out));
}

void print_disclosures(const sites::Holding& holding, const Experiment& experiment, int site, const Policy& policy) {
  Table table({"step", "field", "holds", "type", ">at most"});
  const auto add = [&](const std::string& step, const Schema& schema) {
    for (const Field& field : schema) {
      table.add({step, field.name, std::string(name_of(field.content)), field.describe(),
                 human_bytes(field.most_scalars() * bytes_per_value(field.dtype))});
    }
  };
  add(sites::kSurvey, holding.survey_schema());
  const bool noise = sites::protection_in(experiment.config()).noise;
  for (const sites::Disclosure& message : sites::disclosures(experiment, site)) {
    if (!noise || message.step != wire::kEvaluate) add(message.step, message.schema);
  }
  const Census& census = experiment.census;
  fmt::print("\nWhat would leave this site\nOnce, on joining:\n");
  fmt::print("  the names of its classes: {}\n", printable(fmt::to_string(fmt::join(census.class_names, ", "))));
  const sites::Layout layout = holding.layout();
  if (!layout.columns.empty()) fmt::print("  the names of its {} columns\n", layout.columns.size());
  if (layout.pixel_range)
    fmt::print("  the range of its pixels: {} to {}\n", layout.pixel_range->low, layout.pixel_range->high);
  fmt::print("  the kind and shape of its samples: {}\n", fmt::join(census.type.shape, "×"));
  fmt::print("  the layers of its network, {}, without weights\n", printable(experiment.setup.network_of(site).name()));
  if (noise) {
    fmt::print("After each round: a keyed hash of its saved state\n");
    fmt::print("Under noise, its scores, losses and numbers of samples stay here. It answers evaluation with zeros\n");
  } else {
    fmt::print("  its numbers of samples: {} for training and {} for validation\n",
               with_commas(census.clients[site].train_samples), with_commas(census.clients[site].validation_samples));
    fmt::print("After each round: the SHA-256 of its saved state, and its number of training samples\n");
  }
  fmt::print("If it sits a step out: the reason, such as too few samples\n");
  fmt::print("When a step asks for it, with sizes as they are if no site has more classes or samples:\n{}",
             table.text());
  if (!experiment.protocol.disclosure.empty()) fmt::print("{}.\n", experiment.protocol.disclosure);
  if (policy.least_samples() > 1)
    fmt::print("Prototypes of fewer than {} samples are held back.\n", policy.least_samples());
}

// It tells the server nothing but who is asking. What needs no server comes first, so that it can be read without one.
void check_site(const sites::Joining& joining, const Methods& methods) {
  const Kit& kit = joining.kit;
  fmt::print("Certificate: {}, valid until {:%FT%TZ}\n", printable(kit.subject_of(kit.party).name),
             kit.credentials().expires);
  std::fflush(stdout);
  const Policy policy(kit.folder / Kit::kPolicy);
  sites::Holding holding(joining.config, methods, kit, joining.rehearsal);
  const Experiment experiment = holding.experiment(holding.presumed_agreement());
  fmt::print("Data: {}{}\nMethod: {}\n", printable(joining.config[options::kDataPath]),
             joining.rehearsal ? " (a rehearsal on this site's share)" : "", experiment.method.name);
  TerminalObserver terminal;
  for (const std::string& note : experiment.corpus.preparation->notes) terminal.note("note: " + note);
  for (const std::string& warning : holding.take_warnings()) terminal.warning(warning);
  print_disclosures(holding, experiment, kit.party, policy);
  std::fflush(stdout);

  holding.require_allowed(policy);
  for (const sites::Disclosure& message : sites::disclosures(experiment, kit.party))
    policy.check_schema(message.step, message.schema);
  fmt::print("\nPolicy: {} allows all of this\n", printable((kit.folder / Kit::kPolicy).string()));
  std::fflush(stdout);
  const Json status = ask_status(kit, joining.route, kSecondsForAStatus);
  sites::require_settings(joining.config, methods, status.at("settings"), "the server");
  fmt::print("Server: {} is trusted, accepts this site, and has the same settings\n", joining.route.server.text());
}

void join_command(const Arguments& arguments, const Methods& methods) {
  const Kit kit = kit_for(arguments, false);
  Names settings = arguments.all("--set");
  if (arguments.has("--data")) settings.push_back(options::kDataPath.key + '=' + to_toml(arguments.text("--data")));
  const sites::Joining joining{.kit = kit,
                               .config = config_of(kit.folder / Kit::kConfig, settings, methods),
                               .rehearsal = !arguments.has("--data"),
                               .route = route_for(arguments, kit),
                               .out = out_for(arguments, kit)};
  if (arguments.has("--check")) return check_site(joining, methods);
  const Json result =
      logging_failure(arguments, [&](sites::Console& console) { return sites::join(joining, methods, console); });
  fmt::print("The federation finished after {} rounds, with the digest {}\n", result.at("rounds").get<int>(),
             printable(result.at("digest").get<std::string>()));
  if (!result.at("accuracy").is_null())
    fmt::print("Accuracy at {}: {:.2f}%\n", kit.name(), 100 * result.at("accuracy").get<double>());
  if (const fs::path model = fs::absolute(joining.out) / sites::kModelFolder; fs::exists(model)) {
    fmt::print("Its model, for `medley predict`: {}\n", printable(model.string()));
  }
  print_ledger(joining.out);
}

void status_command(const Arguments& arguments, const Methods& /*methods*/) {
  const Kit kit = Kit::open(arguments.text("KIT"));
  const Route route = route_for(arguments, kit);
  Json status = ask_status(kit, route, kSecondsForAStatus);
  status.erase("settings");
  const bool serving = is_serving(kit.credentials(), route, kSecondsForAStatus);
  status["health"] = serving ? "SERVING" : "NOT_SERVING";
  if (arguments.has("--json")) {
    fmt::print("{}", json_text(status));
  } else {
    const auto text = [](const Json& value) { return printable(value.get<std::string>()); };
    Table table({"site", "state"});
    for (const Json& site : status.at("sites")) table.add({text(site.at("name")), text(site.at("state"))});
    fmt::print(
        "{} at {}: {}, round {} of {}{}; health {}\n{}", text(status.at("method")), route.server.text(),
        text(status.at("state")), status.at("round").get<int>(), status.at("rounds").get<int>(),
        status.contains("accuracy") ? fmt::format(", accuracy {:.2f}%", 100 * status.at("accuracy").get<double>()) : "",
        text(status.at("health")), table.text());
  }
  if (!serving) throw RunError("the server fails its health check");
}

void ledger_command(const Arguments& arguments, const Methods& /*methods*/) {
  const fs::path folder = arguments.text("DIR");
  print_ledger(fs::exists(sites::server_papers(folder)) ? sites::server_papers(folder) : folder);
}

void replay_command(const Arguments& arguments, const Methods& methods) {
  const fs::path served = arguments.text("DIR");
  if (!fs::exists(sites::served_config(served)))
    throw InputError("{} is not the run folder of `medley serve`", served.string());
  RunFolder::require_free(arguments.text("--out"));
  const Experiment experiment =
      prepare(config_of(sites::served_config(served), arguments.all("--set"), methods), methods);
  const RunFolder folder = RunFolder::create(arguments.text("--out"), experiment);
  const Json summary = [&] {
    TerminalObserver observer;
    return sites::replay(experiment, sites::read_attendance(served), folder, observer);
  }();
  fmt::print("{}Run folder: {}\n", describe_run(summary), printable(fs::absolute(folder.path()).string()));
}

}  // namespace

Commands sites_commands() {
  const Flag kit{.name = "KIT", .help = "This party's folder from `medley provision`", .required = true};
  const Flag out{"--out", "Where this party keeps its state, and goes on from; by default KIT/run", "DIR"};
  const Flag json_logs{"--json-logs", "Log as lines of JSON"};
  const Flag address{"--address", "Dial this in place of the kit's address; the certificate must have its name",
                     "HOST:PORT"};
  const Flag proxy{
      "--proxy", "An HTTP proxy; by default that of https_proxy or HTTPS_PROXY, unless no_proxy says otherwise", "URL"};
  const Commands running{
      {"serve",
       "Run the server of a federation of real sites",
       {kit,
        {"--listen", "By default the kit's port, on all of this machine's addresses", "HOST:PORT"},
        out,
        set_flag(),
        json_logs,
        device_flag()},
       serve_command},
      {"join",
       "Take part in a federation as a site",
       {kit,
        {"--data", "The site's own data. Without it, a rehearsal on its share of the config's split", "PATH"},
        out,
        {"--check", "Test the certificates, the data and the connection, and show what would leave the site"},
        set_flag(),
        address,
        proxy,
        json_logs,
        device_flag()},
       join_command},
      {"status",
       "Ask a federation's server how it stands",
       {kit, address, proxy, {"--json", "Print JSON"}},
       status_command},
      {"ledger",
       "Verify a party's log of what it sent and received",
       {{.name = "DIR", .help = "Its --out folder", .required = true}},
       ledger_command},
      {"replay",
       "Simulate a server's run, with the sites absent as they were",
       {{.name = "DIR", .help = "The server's run folder", .required = true},
        {.name = "--out", .help = "A new run folder", .value = "DIR", .required = true},
        set_flag()},
       replay_command}};
  Commands all = provision_commands();
  all.insert(all.end(), running.begin(), running.end());
  return all;
}

}  // namespace medley::cli
