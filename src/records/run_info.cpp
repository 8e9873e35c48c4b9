#include "records/run_info.h"

#include "core/files.h"
#include "records/fields.h"

namespace medley {
namespace {

constexpr int kRunInfoFormat = 1;

}  // namespace

// Fields finds these by the namespace of their records.
// NOLINTBEGIN(misc-use-anonymous-namespace)
static void fields(Fields& f, InputFile& file) { f("path", file.path)("sha256", file.sha256); }

static void fields(Fields& f, ClientInfo& client) {
  f("name", client.name)("model", client.model).when(!client.class_counts.empty(), "class_counts", client.class_counts);
}

static void fields(Fields& f, RunInfo& run) {
  f("medley", run.release)("inputs", run.inputs)("sample_shape", run.sample_shape)("classes", run.classes);
  f("class_names", run.class_names)("earlier_rounds", run.earlier_rounds)("earlier_stages", run.earlier_stages);
  f("data_sha256", run.data_sha256)("public_sha256", run.public_sha256)("generator_sha256", run.generator_sha256);
  f("model_sha256", run.model_sha256)("split_sha256", run.split_sha256)("leaks", run.leaks)("config", run.first_config);
  f("clients", run.clients).when(!run.survey_sha256.empty(), "survey_sha256", run.survey_sha256);
  f.when(run.served, "served", run.served);
}
// NOLINTEND(misc-use-anonymous-namespace)

std::string RunInfo::class_name(int64_t label) const {
  return label >= 0 && label < std::ssize(class_names) ? class_names[label] : std::to_string(label);
}

std::string RunInfo::client_name(int64_t id) const {
  return id >= 0 && id < std::ssize(clients) && !clients[id].name.empty() ? clients[id].name : std::to_string(id);
}

std::string RunInfo::client_label(int64_t id) const {
  const std::string name = client_name(id);
  return name.find_first_not_of("0123456789") == std::string::npos ? "client " + name : name;
}

RunInfo read_run_info(const fs::path& run_folder) {
  RunInfo info;
  read_versioned(run_folder / kRunInfoFile, kRunInfoFormat,
                 [&](const Json& json) { info = Fields::read<RunInfo>(json); });
  return info;
}

void write_run_info(const RunInfo& info, const fs::path& run_folder) {
  Json json{{"format", kRunInfoFormat}};
  json.update(Fields::written(info));
  write_atomically(run_folder / kRunInfoFile, json_text(json, 1));
}

bool holds_run(const fs::path& folder) { return fs::exists(folder / kConfigFile) && fs::exists(folder / kRunInfoFile); }

}  // namespace medley
