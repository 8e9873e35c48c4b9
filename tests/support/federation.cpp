#include "support/federation.h"

#include "data/options.h"
#include "data/sources/source.h"

namespace medley::test {
namespace {

Finished finish(const Experiment& experiment, const RunFolder& folder, const HostOptions& options) {
  struct Listener : Observer {
    std::vector<std::string> warnings;
    void warning(const std::string& text) override { warnings.push_back(text); }
  } listener;
  return {folder.path(), to_json(simulate(experiment, folder, options, listener)), read_json_lines(folder.metrics()),
          listener.warnings};
}

}  // namespace

TinyFederation::TinyFederation(const std::vector<Method>& extra_methods)
    : config_(write_tiny_federation(scratch_)), methods_(built_in_methods()) {
  methods_.insert(methods_.end(), extra_methods.begin(), extra_methods.end());
}

Experiment TinyFederation::prepare(const Names& settings) const {
  return medley::prepare(load_config(config_, settings, methods_), methods_);
}

Experiment TinyFederation::prepare(const Names& settings, const std::vector<std::pair<int, int>>& sizes) const {
  Config config = load_config(config_, settings, methods_);
  Corpus corpus = load_configured_data(config);
  Split split;
  int64_t row = 0;
  for (const auto& [train, test] : sizes) {
    Share& share = split.shares.emplace_back();
    for (int i = 0; i < train + test; ++i) (i < train ? share.train : share.test).push_back(row++);
  }
  for (int i = 0; i < config[options::kCommonValidation]; ++i) split.common_validation.push_back(row++);
  return medley::prepare(std::move(config), methods_, std::move(corpus), std::move(split));
}

Finished TinyFederation::run(const Experiment& experiment, const HostOptions& options) {
  return finish(experiment, RunFolder::create(scratch_ / fmt::format("run{}", ++runs_), experiment), options);
}

Finished TinyFederation::resume(const fs::path& folder, int64_t rounds) const {
  const RunFolder opened = RunFolder::open(folder);
  return finish(opened.load_experiment(methods_, rounds), opened, {});
}

void ScriptedClients::exchange(std::span<const Call> calls, const Receiver& receive) {
  for (size_t i = 0; i < calls.size(); ++i) {
    receive(i, wire::encode(script_(calls[i].client, wire::decode_request(*calls[i].request))));
  }
}

wire::Response answer(const Protocol& protocol, const Message& up, const std::string& step) {
  wire::Response response{.up = up.arrays()};
  for (const Field& losses : wire::report_schema(wire::find_step(protocol.steps, step, "the test"))) {
    response.report[losses.name] = Array::from(std::vector<double>(losses.most_scalars()));
  }
  return response;
}

Tensor floats(const std::vector<float>& values, const Shape& shape) { return tensor_of(values).reshape(shape); }

Tensor integers(const std::vector<int64_t>& values) { return tensor_of(values); }

Tensor noise(const Shape& shape, Stream& stream) {
  std::vector<float> values(count_of(shape));
  for (float& value : values) value = static_cast<float>(stream.normal());
  return floats(values, shape);
}

std::vector<double> values_of(const Tensor& tensor) {
  const Array array = to_array(tensor.to(at::kDouble));
  return {array.values<double>().begin(), array.values<double>().end()};
}

}  // namespace medley::test
