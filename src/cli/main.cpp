#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "cli/commands.h"
#include "cli/terminal.h"

namespace medley {
namespace {

std::atomic<bool> signalled{false};

// A second signal ends the process at once.
extern "C" void on_signal(int /*signal*/) {
  if (signalled.exchange(true)) std::_Exit(130);
}

void stop_on_signals() {
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  // A file size limit should fail the write, as a full disk does, instead of killing us.
  std::signal(SIGXFSZ, SIG_IGN);
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("medley {}", version()));
    app_.require_subcommand(1);
    for (const cli::Command& command : commands_) add(command);
  }

  void execute(int argc, char** argv, RunOptions options) {
    const std::span<char*> words(argv, argc);
    if (words.size() > 1 && *words[1] != '-' && std::ranges::find(names_, words[1]) == names_.end()) {
      throw InputError("there is no command \"{}\"; {}", words[1], suggest(words[1], names_));
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return;
    } catch (const CLI::ParseError& error) {
      throw InputError("{}\n\n{}", error.what(), app_.help());
    }
    // A second word, as in "ledger verify", comes after its first in the list, and wins.
    const auto& [command, parser] = *std::ranges::find_if(parsers_.rbegin(), parsers_.rend(),
                                                          [](const auto& entry) { return entry.second->parsed(); });
    std::map<std::string, Names> given;
    for (const cli::Flag& flag : command->flags) {
      if (const CLI::Option* option = parser->get_option(flag.name); option->count() > 0)
        given[flag.name] = option->results();
    }
    const cli::Arguments arguments(std::move(given));
    options.workers = static_cast<int>(arguments.number("--workers").value_or(0));
    options.device = arguments.text("--device") == "cuda" ? Device::kCuda : Device::kCpu;
    options.profile = arguments.has("--profile");
    command->run(arguments, options);
  }

 private:
  void add(const cli::Command& command) {
    const size_t space = command.name.find(' ');
    const std::string first = command.name.substr(0, space);
    if (std::ranges::find(names_, first) == names_.end()) {
      names_.push_back(first);
      app_.add_subcommand(first, command.summary)->require_subcommand(space == std::string::npos ? 0 : 1);
    }
    CLI::App* parser = app_.get_subcommand(first);
    if (space != std::string::npos) parser = parser->add_subcommand(command.name.substr(space + 1), command.summary);
    for (const cli::Flag& flag : command.flags) add(flag, *parser);
    parsers_.emplace_back(&command, parser);
  }

  static void add(const cli::Flag& flag, CLI::App& parser) {
    if (!flag.positional() && flag.value.empty()) {
      parser.add_flag(flag.name, flag.help);
      return;
    }
    CLI::Option* option = parser.add_option(flag.name, flag.help)->required(flag.required)->type_name(flag.value);
    if (flag.repeated) option->expected(1, -1)->allow_extra_args(flag.positional())->take_all();
    if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
    if (flag.range) option->transform(whole_number(flag.range->first, flag.range->second));
  }

  // It leaves the number in plain decimal.
  static CLI::Validator whole_number(int64_t low, int64_t high) {
    return {[low, high](std::string& text) {
              int64_t number = 0;
              if (!CLI::detail::lexical_cast(text, number) || number < low || number > high) {
                return fmt::format("{} is not a whole number from {} to {}", text, low, high);
              }
              text = std::to_string(number);
              return std::string();
            },
            ""};
  }

  CLI::App app_{"Federated learning among members that differ. Docs: README.md", "medley"};
  const cli::Commands commands_ = cli::all_commands();
  Names names_;
  std::vector<std::pair<const cli::Command*, CLI::App*>> parsers_;
};

int fail(int status, std::string_view message) {
  std::fputs(fmt::format("medley: {}\n", printable(abridged(message))).c_str(), stderr);
  return status;
}

}  // namespace

cli::Commands cli::all_commands() {
  Commands all;
  for (const auto some : {run_commands, check_commands, compare_commands, data_commands, export_commands,
                          sites_commands, audit_commands, list_commands, completions_commands}) {
    std::ranges::move(some(), std::back_inserter(all));
  }
  return all;
}

int main(int argc, char** argv, const std::vector<Method>& extra_methods) {
  std::optional<Cluster> cluster;  // The other ranks stay until an error has been told.
  try {
    stop_on_signals();
    cli::TerminalObserver terminal;
    const RunOptions options{
        .observer = &terminal, .cancel = &signalled, .cluster = &cluster.emplace(), .methods = extra_methods};
    if (cluster->serve(options)) return 0;
    CommandLine().execute(argc, argv, options);
    return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? 0 : fail(1, "cannot write to standard output");
  } catch (const InputError& error) {
    return fail(2, error.what());
  } catch (const Interrupted& error) {
    return fail(130, error.what());
  } catch (const std::bad_alloc&) {
    return fail(1, "out of memory; use fewer clients, smaller models or fewer workers");
  } catch (const c10::Error& error) {
    return fail(1, error.what_without_backtrace());
  } catch (const std::exception& error) {
    return fail(1, error.what());
  }
}

}  // namespace medley
