#include "audit/audited_client.h"

#include <ATen/ops/cat.h>

#include "federation/plan/options.h"
#include "methods/fedre/fedre.h"
#include "privacy/envelope.h"
#include "privacy/options.h"
#include "train/prototypes.h"
#include "train/public.h"

namespace medley::audit {
namespace {

constexpr int64_t kMostReference = 2000;

Schema schema_of(const Message& message, Content content) {
  Schema schema;
  for (const auto& [name, value] : message.fields()) {
    const bool labels = name == "held" || name == "labels";
    schema.push_back({name,
                      labels ? Content::kLabels : content,
                      value.is_floating_point() ? DType::kFloat32 : DType::kBool,
                      {value.sizes().begin(), value.sizes().end()}});
  }
  return schema;
}

}  // namespace

AuditedClient AuditedClient::of(const Experiment& experiment, const Trained& trained, int client) {
  const Stream stream(experiment.setup.seed, client, 0, "audit/subject");
  const int stage = experiment.schedule.stage(client, trained.round, experiment.schedule.passes() - 1);
  const Split& split = experiment.split;
  Rows outsiders = split.in_stages(split.shares[client].test, stage, stage);
  if (outsiders.empty()) outsiders = split.common_test;
  Rows others;
  for (int other = 0; other < experiment.setup.clients; ++other) {
    if (other != client)
      others.insert(others.end(), split.shares[other].train.begin(), split.shares[other].train.end());
  }
  stream.fork("others").shuffle(others);
  const int64_t half = std::min(kMostReference, std::ssize(others) / 2);
  const auto& data = experiment.scene.data;

  const Model& model = trained.member.model;
  const auto shared = std::ranges::find_if(trained.predictors, [&](const Predictor& predictor) {
    return &predictor.model.graph() == &model.graph() && !predictor.model.tensors()[0].is_same(model.tensors()[0]);
  });
  return {.client = client,
          .rounds = trained.round,
          .model = model,
          .received = shared == trained.predictors.end() ? experiment.setup.initial_model(client) : shared->model,
          .members = experiment.training_data(client, stage, stage),
          .outsiders = {data, outsiders},
          .reference = {data, Rows(others.begin(), others.begin() + half)},
          .spare = {data, Rows(others.begin() + half, others.begin() + 2 * half)}};
}

Output outputs_for(const Model& model, const View& data) {
  std::vector<Tensor> features;
  std::vector<Tensor> logits;
  for_each_output(model, data, [&](const Output& output, const Tensor& /*labels*/) {
    features.push_back(output.features);
    logits.push_back(output.logits);
  });
  return {.features = at::cat(features), .logits = at::cat(logits)};
}

View sample_of(const View& data, int64_t most, Stream stream) {
  const std::vector<int64_t> order = stream.permutation(data.size());
  return data.part(std::span(order).first(std::min(most, data.size())));
}

Uploads::Uploads(const Setup& setup, Model model, const View& data, const Stream& stream, int64_t averaged)
    : setup_(setup),
      averaged_(averaged),
      model_(std::move(model)),
      outputs_(outputs_for(model_, data)),
      labels_(tensor_of(data.labels())),
      stream_(stream) {}

// This noise is never sent, so it may follow from the seed.
Message Uploads::observed(const Message& up, const Message& down, const Stream& stream) const {
  if (!has_noise(setup_.config)) return up;
  Config config = setup_.config;
  config.set(options::kSeededNoise, true);
  const Step step{.down = schema_of(down, Content::kWeights), .up = individual(schema_of(up, Content::kWeights))};
  const privacy::Envelope envelope(step, setup_.classes, config[options::kClip]);
  Tensors sealed = envelope.seal(up, down, "");
  privacy::Entropy entropy(config, stream);
  if (!config[options::kNoiseAtServer])
    privacy::add_noise(sealed, config[options::kNoise] * config[options::kClip] / std::sqrt(averaged_), entropy);
  return envelope.open(Message(sealed), down, "").value_or(Message());
}

Message Uploads::representation(int64_t position) const {
  return observed({{"features", outputs_.features.narrow(0, position, 1)}}, {},
                  stream_.fork("representation").fork(position));
}

Message Uploads::class_means(const Tensor& values, std::string_view purpose) const {
  ClassMeans means(setup_.classes, values.size(1));
  means.add(values, labels_);
  return observed({{"means", means.means()}, {"held", means.held()}}, {}, stream_.fork(purpose));
}

Message Uploads::entangled(int round) const {
  const Stream draws = stream_.fork("entangle").fork(round);
  const Array labels = to_array(labels_);
  const std::vector<double> weights = fedre::configured_weights(
      setup_.config, {labels.values<int64_t>().begin(), labels.values<int64_t>().end()}, draws, stream_.fork("fixed"));
  fedre::Entangler mix(weights, setup_.classes, outputs_.features.size(1));
  mix.add(outputs_.features, labels_);
  return observed({{"features", mix.representation()}, {"labels", mix.soft_label()}}, {}, draws.fork("noise"));
}

Message Uploads::predictions(const View& public_data) const {
  return observed({{"logits", logits_for(model_, public_data)}}, {}, stream_.fork("predictions"));
}

Model Uploads::weights(const Model& received) const {
  return model_.with(
      observed(Message(model_.changing_tensors()), Message(received.changing_tensors()), stream_.fork("weights"))
          .fields());
}

}  // namespace medley::audit
