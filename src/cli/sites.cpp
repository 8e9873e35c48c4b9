// The commands of those who run a federation's server and sites.
#include <unistd.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/terminal.h"

namespace medley::cli {
namespace {

Party party_in(const Arguments& arguments) {
  return {.kit = arguments.text("KIT"),
          .settings = arguments.all("--set"),
          .folder = arguments.text("--out"),
          .address = arguments.text(arguments.has("--listen") ? "--listen" : "--address"),
          .proxy = arguments.text("--proxy"),
          .data = arguments.has("--data") ? std::optional(arguments.text("--data")) : std::nullopt,
          .json_logs = arguments.has("--json-logs"),
          .study = arguments.text("--study"),
          .mapping = arguments.text("--mapping"),
          .keep_sent = arguments.has("--keep-sent")};
}

// JSON logs have the reason for a failure already, and main() would add the same as plain text.
template <class Result>
Result take_part(Result (*as)(const Party&, const RunOptions&), const Party& party, const RunOptions& options) try {
  return as(party, options);
} catch (const std::exception&) {
  if (party.json_logs) ::close(STDERR_FILENO);
  throw;
}

void serve_command(const Arguments& arguments, const RunOptions& options) {
  const RunResult result = take_part(serve, party_in(arguments), options);
  if (result.summary.rounds > 0) {
    print_run(result, options);
  } else {
    print_path("Results", result.folder);
  }
  verify_ledger(result.folder, stdout);
}

void join_command(const Arguments& arguments, const RunOptions& options) {
  if (arguments.has("--check")) return check_site(party_in(arguments), stdout, options);
  const SiteResult result = take_part(join, party_in(arguments), options);
  if (result.digest.empty())
    fmt::print("The study has finished\n");
  else
    fmt::print("The federation finished after {} rounds, with the digest {}\n", result.rounds,
               printable(result.digest));
  if (result.accuracy) fmt::print("Accuracy at {}: {:.2f}%\n", result.name, 100 * *result.accuracy);
  if (fs::exists(result.folder / kReportFile)) print_path("Its own figures", result.folder / kReportFile);
  if (!result.model.empty()) print_path("Its model, for `medley predict`", result.model);
  verify_ledger(result.folder, stdout);
}

void approve_command(const Arguments& arguments, const RunOptions& options) {
  const auto confirm = [&] {
    if (arguments.has("--yes") || isatty(STDIN_FILENO) == 0) return arguments.has("--yes");
    fmt::print("Approve this study? [y/N] ");
    std::fflush(stdout);
    std::string answer;
    std::getline(std::cin, answer);
    return answer == "y" || answer == "Y" || answer == "yes";
  };
  if (!approve(party_in(arguments), arguments.text("STUDY"), confirm, stdout, options))
    throw InputError("nothing was approved. Answer y on a terminal, or give --yes");
}

void status_command(const Arguments& arguments, const RunOptions& options) {
  show_status(party_in(arguments), arguments.has("--json"), stdout, options);
}

void ledger_command(const Arguments& arguments, const RunOptions& /*options*/) {
  verify_ledger(arguments.text("DIR"), stdout);
}

void replay_command(const Arguments& arguments, const RunOptions& options) {
  print_run(replay(arguments.text("DIR"), arguments.all("--set"), arguments.text("--out"), options), options);
}

}  // namespace

Commands sites_commands() {
  const Flag kit{.name = "KIT", .help = "This party's folder from `medley provision`", .required = true};
  const Flag out{"--out", "Where this party keeps its state, and goes on from; by default KIT/run, or KIT/runs/STUDY",
                 "DIR"};
  const Flag json_logs{"--json-logs", "Log as lines of JSON"};
  const Flag address{"--address", "Dial this in place of the kit's address; the certificate must have its name",
                     "HOST:PORT"};
  const Flag proxy{
      "--proxy", "An HTTP proxy; by default that of https_proxy or HTTPS_PROXY, unless no_proxy says otherwise", "URL"};
  const Flag study{"--study", "A later study, by its name; by default the kit's first", "NAME"};
  const Flag data{"--data", "The site's own data. Without it, a rehearsal on its share of the config's split", "PATH"};
  const Flag mapping{"--mapping", "Turns its names, codes and units into the dictionary's; by default KIT/mapping.toml",
                     "FILE"};
  const Commands running{
      {"serve",
       "Run the server of a federation of real sites",
       {kit,
        study,
        {"--listen", "By default the kit's port, on all of this machine's addresses", "HOST:PORT"},
        out,
        set_flag(),
        json_logs,
        device_flag()},
       serve_command},
      {"join",
       "Take part in a federation as a site",
       {kit,
        study,
        data,
        mapping,
        out,
        {"--check", "Test the certificates, the data and the connection, and show what would leave the site"},
        {"--keep-sent", "Keep a copy of every message that leaves, for an audit"},
        set_flag(),
        address,
        proxy,
        json_logs,
        device_flag()},
       join_command},
      {"approve",
       "Show what a proposed study would take from this site, and approve it",
       {kit,
        {.name = "STUDY", .help = "The folder that `medley propose` made", .required = true},
        data,
        mapping,
        set_flag(),
        {"--yes", "Approve without being asked"}},
       approve_command},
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
