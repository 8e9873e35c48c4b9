#include "cli/commands.h"
#include "cli/init.h"
#include "cli/terminal.h"
#include "core/text.h"
#include "data/download.h"
#include "data/load.h"

namespace medley::cli {
namespace {

void data_get_command(const Arguments& arguments, const Methods& /*methods*/) {
  const KnownData* known = find_known_data(arguments.text("NAME"));
  if (known == nullptr) {
    throw InputError("there is no data set \"{}\"; {}", arguments.text("NAME"),
                     suggest(arguments.text("NAME"), known_data_names()));
  }
  StatusLine line;
  // Packagers compress the files anew, so a copy is judged by reading it and not by the published checksums.
  const auto announce = [&](const fs::path& folder, const char* how) {
    const Corpus corpus = load_data(folder);
    line.print(fmt::format("{} {}: {} samples. Use it with data.path = \"{}\"", known->name, how,
                           with_commas(corpus.data->size()), known->name));
    fmt::print("{}\n", folder.string());
  };
  if (const std::optional<fs::path> installed = find_installed(*known)) {
    try {
      return announce(*installed, "is already installed");
    } catch (const InputError& error) {
      line.print(fmt::format("warning: {}; downloading a new copy", error.what()));
    }
  }
  KnownData source = *known;
  if (!arguments.text("--mirror").empty()) source.mirrors = {arguments.text("--mirror")};
  const fs::path folder = data_home() / known->name;
  download(source, folder, [&](const std::string& file, int64_t done, int64_t total) {
    line.draw(total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 0, file + "  " + human_bytes(done));
  });
  announce(folder, "was downloaded");
}

}  // namespace

Commands data_commands() {
  return {{"init",
           "Write a config to start from",
           {{"--from", "Look at this file, folder or known data set, and write a config for it", "DATA"},
            {"--out", "The file to write, which must not exist; by default medley.toml", "FILE"}},
           [](const Arguments& arguments, const Methods& methods) {
             init(arguments.text("--from"), arguments.has("--out") ? arguments.text("--out") : "medley.toml", methods);
           }},
          {"data get",
           "Find or download a data set, and print its folder",
           {{.name = "NAME", .help = fmt::to_string(fmt::join(known_data_names(), ", ")), .required = true},
            {"--mirror", "Download the same files from under this address", "URL"}},
           data_get_command}};
}

}  // namespace medley::cli
