#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.h"
#include "core/stop.h"
#include "core/text.h"
#include "data/catalogue.h"
#include "medley/medley.h"
#include "runtime/version.h"

namespace medley {
namespace {

using Command = void (*)(const cli::Arguments&, const Methods&);

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("medley {}", version()));
    app_.require_subcommand(1);

    CLI::App* run = add(app_, "run", "Train a federation", cli::run_command);
    add_config(run);
    run->add_option("--out", arguments_.folder, "A new run folder; by default one under runs/")->type_name("DIR");
    add_machine(run);

    CLI::App* resume = add(app_, "resume", "Continue a run from its last checkpoint", cli::resume_command);
    resume->add_option("DIR", arguments_.folder, "The run folder")->required();
    resume->add_option("--rounds", arguments_.rounds, "End after this round instead")->check(CLI::Range(1, 1'000'000));
    add_machine(resume);

    CLI::App* extend =
        add(app_, "extend", "Take a finished run on to new data, as a further stage", cli::extend_command);
    extend->add_option("DIR", arguments_.earlier, "The finished run, which is left as it is")->required();
    extend->add_option("--data", arguments_.data, "The new data; the old is not needed")->type_name("PATH")->required();
    extend->add_option("--out", arguments_.folder, "A new run folder")->type_name("DIR")->required();
    extend->add_option("--rounds", arguments_.rounds, "Rounds to add; by default as many as a stage had")
        ->check(CLI::Range(1, 1'000'000));
    add_settings(extend);
    add_machine(extend);

    add_config(
        add(app_, "check", "Show the split, the models and every message, without training", cli::check_command));

    CLI::App* compare = add(app_, "compare", "Run several methods on identical splits", cli::compare_command);
    add_config(compare);
    compare->add_option("--methods", arguments_.methods, "Such as fedre,local")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("A,B")
        ->required();
    compare->add_option("--seeds", arguments_.seeds, "How many seeds, counting from the config's")
        ->check(CLI::Range(1, 1000));
    compare->add_option("--out", arguments_.folder, "The folder for the runs")->type_name("DIR")->required();
    add_machine(compare);

    add(app_, "list", "Show what is built in", cli::list_command)
        ->add_option("WHAT", arguments_.name, "methods, models, presets or options")
        ->required();

    CLI::App* data = app_.add_subcommand("data", "Manage public data sets")->require_subcommand(1);
    CLI::App* get = add(*data, "get", "Find or download a data set, and print its folder", cli::data_get_command);
    get->add_option("NAME", arguments_.name, fmt::to_string(fmt::join(known_data_names(), ", ")))->required();
    get->add_option("--mirror", arguments_.mirror, "Download the same files from under this address")->type_name("URL");
  }

  void execute(int argc, char** argv, const Methods& methods) {
    const std::span<char*> words(argv, argc);
    if (words.size() > 1 && *words[1] != '-' && std::ranges::find(names(), words[1]) == names().end()) {
      throw InputError("there is no command \"{}\"; {}", words[1], suggest(words[1], names()));
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return;
    } catch (const CLI::ParseError& error) {
      throw InputError("{}\n\n{}", error.what(), app_.help());
    }
    if (arguments_.device != "cpu") throw InputError("--device {}: this build runs on the CPU only", arguments_.device);
    command_(arguments_, methods);
  }

 private:
  static const Names& names() {
    static const Names all{"run", "resume", "extend", "check", "compare", "list", "data"};
    return all;
  }

  CLI::App* add(CLI::App& parent, const std::string& name, const std::string& summary, Command command) {
    return parent.add_subcommand(name, summary)->callback([this, command] { command_ = command; });
  }

  void add_config(CLI::App* command) {
    command->add_option("CONFIG", arguments_.config, "A TOML file; `medley list options` shows its keys")->required();
    add_settings(command);
  }

  void add_settings(CLI::App* command) {
    command->add_option("--set", arguments_.assignments, "Override a key, as in --set train.rate=0.05")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  void add_machine(CLI::App* command) {
    command->add_option("--workers", arguments_.workers, "Clients to run at once; by default one for each core")
        ->check(CLI::Range(1, 4096));
    command->add_option("--device", arguments_.device, "Where to compute")->check(CLI::IsMember({"cpu", "cuda"}));
  }

  CLI::App app_{"Federated learning among members that differ. Docs: README.md", "medley"};
  cli::Arguments arguments_;
  Command command_ = nullptr;
};

int fail(int status, std::string_view message) {
  std::fputs(fmt::format("medley: {}\n", printable(message)).c_str(), stderr);
  return status;
}

}  // namespace

int main(int argc, char** argv, const std::vector<Method>& extra_methods) {
  try {
    stop_on_signals();
    Methods methods = built_in_methods();
    for (const Method& method : extra_methods) {
      if (std::ranges::find(methods, method.name, &Method::name) != methods.end()) {
        throw RunError("there are two methods called {}", method.name);
      }
      methods.push_back(method);
    }
    CommandLine().execute(argc, argv, methods);
    return std::fflush(stdout) == 0 ? 0 : fail(1, "cannot write to standard output");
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
