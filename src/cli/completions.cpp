// Completions for bash, zsh and fish, which follow from the commands' declarations.
#include <cerrno>  // program_invocation_short_name

#include "cli/commands.h"

namespace medley::cli {
namespace {

// What may be typed as a flag's value.
struct Offer {
  enum class Kind : uint8_t { kNothing, kFiles, kFolders, kWords, kList, kKeys };

  Kind kind = Kind::kNothing;
  std::string words;  // with spaces between them
};
using Kind = Offer::Kind;

// The words that may follow `after`, which is empty or the first word of a command.
struct Menu {
  std::string after;
  std::vector<std::pair<std::string, std::string>> entries;  // each with its summary
};

std::string spaced(const Names& words) { return fmt::to_string(fmt::join(words, " ")); }

std::string escaped(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) out += '\\';
    out += c;
  }
  return out;
}

std::string fish_word(std::string_view text) { return '\'' + escaped(text, "\\'") + '\''; }

class Grammar {
 public:
  // A program with methods of its own completes under its own name.
  explicit Grammar(const RunOptions& options) : program_(program_invocation_short_name), function_('_' + program_) {
    std::ranges::replace_if(function_, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    methods_ = spaced(method_names(options));
    keys_ = spaced(config_keys(options));
    for (const Command& command : commands_) {
      const size_t space = command.name.find(' ');
      add_entry("", command.name.substr(0, space), command.summary);
      if (space != std::string::npos) {
        add_entry(command.name.substr(0, space + 1), command.name.substr(space + 1), command.summary);
      }
    }
    // "ledger verify" must be tried before "ledger".
    std::ranges::stable_partition(commands_, [](const Command& c) { return c.name.find(' ') != std::string::npos; });
  }

  std::string bash() const {
    std::string cases;
    for (const Command& command : commands_) {
      std::string values;
      Names flags{"--help"};
      Offer positional{.kind = Kind::kFiles};
      for (const Flag& flag : command.flags) {
        if (flag.positional()) {
          if (!flag.choices.empty()) positional = offer(flag);
          continue;
        }
        flags.push_back(flag.name);
        if (!flag.value.empty()) values += fmt::format("        {}:*) {} ;;\n", flag.name, bash_action(offer(flag)));
      }
      cases += fmt::format(
          "    '{} '*)\n      case $before:$word in\n{}        *:-*) {} ;;\n        *) {} ;;\n      esac ;;\n",
          command.name, values, bash_action({Kind::kWords, spaced(flags)}), bash_action(positional));
    }
    std::string menus;
    for (const Menu& menu : menus_) {
      Names words;
      for (const auto& [word, summary] : menu.entries) words.push_back(word);
      menus += fmt::format("    '{}') {} ;;\n", menu.after.empty() ? " " : menu.after,
                           bash_action({Kind::kWords, spaced(words)}));
    }
    return fmt::format(R"sh({0}() {{
  local IFS=$' \t\n' word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD - 1]}}
  COMPREPLY=()
  case "${{COMP_WORDS[*]:1:COMP_CWORD-1}} " in
{2}  esac
  case "${{COMP_WORDS[*]:1:COMP_CWORD-1}} " in
{3}  esac
}}
complete -F {0} {1}
)sh",
                       function_, shell_word(program_), menus, cases);
  }

  std::string zsh() const {
    std::string menus;
    for (const Menu& menu : menus_) {
      Names entries;
      for (const auto& [word, summary] : menu.entries)
        entries.push_back(shell_word(fmt::format("{}:{}", word, summary)));
      menus += fmt::format("    '{}') entries=({}); _describe command entries ;;\n",
                           menu.after.empty() ? " " : menu.after, spaced(entries));
    }
    std::string cases;
    for (const Command& command : commands_) {
      cases += fmt::format("    '{0} '*)\n      shift {1} words; (( CURRENT -= {1} ))\n      _arguments --help",
                           command.name, 1 + std::ranges::count(command.name, ' '));
      for (const Flag& flag : command.flags) cases += " \\\n        " + shell_word(zsh_specification(flag));
      cases += " ;;\n";
    }
    return fmt::format(R"sh(#compdef {1}
{0}() {{
  local -a entries
  local typed=' '
  (( CURRENT > 2 )) && typed="${{words[2,CURRENT-1]}} "
  case $typed in
{2}  esac
  case $typed in
{3}  esac
}}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then {0} "$@"; else compdef {0} {1}; fi
)sh",
                       function_, shell_word(program_), menus, cases);
  }

  std::string fish() const {
    std::string text = fmt::format(R"sh(function {0}_after
    set -l typed (commandline -opc)
    set -e typed[1]
    string match -q -- $argv[1] "$typed "
end
)sh",
                                   function_);
    const auto add = [&](const std::string& pattern, const std::string& rule, const std::string& help) {
      text += fmt::format("complete -c {} -n \"{}_after '{}'\" {} -d {}\n", fish_word(program_), function_, pattern,
                          rule, fish_word(help));
    };
    for (const Menu& menu : menus_) {
      for (const auto& [word, summary] : menu.entries)
        add(menu.after.empty() ? " " : menu.after, "-f -a " + word, summary);
    }
    for (const Command& command : commands_) {
      for (const Flag& flag : command.flags) {
        if (flag.positional() && flag.choices.empty()) continue;
        const std::string option = flag.positional() ? "" : "-l " + flag.name.substr(2);
        add(command.name + " *", flag.value.empty() && !flag.positional() ? option : option + fish_action(flag),
            flag.help);
      }
    }
    return text;
  }

 private:
  void add_entry(const std::string& after, const std::string& word, const std::string& summary) {
    auto menu = std::ranges::find(menus_, after, &Menu::after);
    if (menu == menus_.end()) menu = menus_.insert(menu, {.after = after});
    if (std::ranges::none_of(menu->entries, [&](const auto& entry) { return entry.first == word; })) {
      menu->entries.emplace_back(word, summary);
    }
  }

  Offer offer(const Flag& flag) const {
    const std::string& value = flag.positional() ? flag.name : flag.value;
    if (!flag.choices.empty()) return {Kind::kWords, spaced(flag.choices)};
    if (flag.name == "--methods") return {Kind::kList, methods_};
    if (value.starts_with("KEY=")) return {Kind::kKeys, keys_};
    if (value == "DIR") return {Kind::kFolders};
    return {flag.positional() || value == "PATH" || value == "FILE" ? Kind::kFiles : Kind::kNothing};
  }

  static std::string bash_action(const Offer& offer) {
    const auto generate = [&](std::string_view options, std::string_view start) {
      return fmt::format(R"(mapfile -t COMPREPLY < <(compgen {}-W {} -- "{}"))", options, shell_word(offer.words),
                         start);
    };
    switch (offer.kind) {
      case Kind::kFiles:
        return "compopt -o default";
      case Kind::kFolders:
        return "compopt -o dirnames";
      case Kind::kWords:
        return generate("", "$word");
      case Kind::kList:
        return generate(R"(-P "${word%"${word##*,}"}" )", "${word##*,}");
      case Kind::kKeys:
        return "compopt -o nospace; " + generate("-S = ", "$word");
      default:
        return ":";
    }
  }

  std::string zsh_specification(const Flag& flag) const {
    const Offer value = offer(flag);
    const std::map<Kind, std::string> actions{{Kind::kNothing, " "},
                                              {Kind::kFiles, "_files"},
                                              {Kind::kFolders, "_files -/"},
                                              {Kind::kWords, '(' + value.words + ')'},
                                              {Kind::kList, "_values -s , name " + value.words},
                                              {Kind::kKeys, "{compadd -S = -- " + value.words + '}'}};
    const std::string repeat = flag.repeated ? "*" : "";
    if (flag.positional()) return fmt::format("{}:{}:{}", repeat, flag.name, actions.at(value.kind));
    const std::string option = fmt::format("{}{}[{}]", repeat, flag.name, escaped(flag.help, "\\[]:"));
    return flag.value.empty() ? option
                              : fmt::format("{}:{}:{}", option, escaped(flag.value, ":"), actions.at(value.kind));
  }

  std::string fish_action(const Flag& flag) const {
    const Offer value = offer(flag);
    switch (value.kind) {
      case Kind::kFiles:
      case Kind::kFolders:
        return " -r -F";
      case Kind::kWords:
        return fmt::format(" {} -a {}", flag.positional() ? "-f" : "-x", fish_word(value.words));
      case Kind::kList:
        return " -x -a " + fish_word(fmt::format("(__fish_append , {})", value.words));
      case Kind::kKeys:
        return " -x -a " + fish_word(fmt::format("(printf %s=\\n {})", value.words));
      default:
        return " -x";
    }
  }

  std::string program_;
  std::string function_;
  Commands commands_ = all_commands();
  std::vector<Menu> menus_;
  std::string methods_;
  std::string keys_;
};

void completions_command(const Arguments& arguments, const RunOptions& options) {
  const Grammar grammar(options);
  const std::string shell = arguments.text("SHELL");
  fmt::print("{}", shell == "bash" ? grammar.bash() : shell == "zsh" ? grammar.zsh() : grammar.fish());
}

}  // namespace

Commands completions_commands() {
  return {{"completions",
           "Print a script that completes these commands in a shell",
           {{.name = "SHELL", .help = "The shell", .required = true, .choices = {"bash", "zsh", "fish"}}},
           completions_command}};
}

}  // namespace medley::cli
