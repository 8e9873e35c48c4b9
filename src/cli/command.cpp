#include "cli/command.h"

namespace medley::cli {

std::optional<int64_t> Arguments::number(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  return std::stoll(text(flag));
}

Study study_in(const Arguments& arguments) {
  if (arguments.text("CONFIG").empty()) throw InputError("name a config file");
  return {.config = arguments.text("CONFIG"), .settings = arguments.all("--set")};
}

Flag config_flag() {
  return {.name = "CONFIG", .help = "A TOML file; `medley list options` shows its keys", .required = true};
}

Flag set_flag() {
  return {
      .name = "--set", .help = "Override a key, as in --set train.rate=0.05", .value = "KEY=VALUE", .repeated = true};
}

Flag workers_flag() {
  return {.name = "--workers",
          .help = "Clients to run at once, and cores to use; by default all",
          .value = "N",
          .range = {{1, 4096}}};
}

Flag device_flag() {
  return {.name = "--device", .help = "Where to compute", .value = "DEVICE", .choices = {"cpu", "cuda"}};
}

}  // namespace medley::cli
