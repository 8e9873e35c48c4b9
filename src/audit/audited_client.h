// A client under audit, and what an observer is given of it.
#pragma once

#include "federation/trained.h"

namespace medley::audit {

struct AuditedClient {
  int client;
  int rounds;      ///< That the run had.
  Model model;     ///< As the run left it.
  Model received;  ///< What the server last sent of it, or else its first weights.
  View members;    ///< Its training samples.
  View outsiders;  ///< Samples like them, which it has never trained on.
  View reference;  ///< Other clients' labelled samples, which the observer has.
  View spare;      ///< As many more, for the control.

  static AuditedClient of(const Experiment& experiment, const Trained& trained, int client);
};

/// Every row of the data in evaluation mode.
Output outputs_for(const Model& model, const View& data);
/// At most `most` of the samples, at random.
View sample_of(const View& data, int64_t most, Stream stream);

/// One upload of each kind, made from `data` by `model`, as it looks after the run's clipping and its noise at the
/// site.
class Uploads {
 public:
  /// The noise is that of the mean of `averaged` such uploads.
  Uploads(const Setup& setup, Model model, const View& data, const Stream& stream, int64_t averaged);

  /// "features": one sample's representation [1, features].
  Message representation(int64_t position) const;
  /// "means" [classes, width] of the features or of the logits, and "held" [classes].
  Message prototypes() const { return class_means(outputs_.features, "prototypes"); }
  Message logits() const { return class_means(outputs_.logits, "logits"); }
  /// FedRE's "features" [1, features] and "labels" [1, classes], with weights that are drawn for `round`.
  Message entangled(int round = 0) const;
  /// "logits" for each of these samples.
  Message predictions(const View& public_data) const;
  Model weights(const Model& received) const;

 private:
  Message class_means(const Tensor& values, std::string_view purpose) const;
  Message observed(const Message& up, const Message& down, const Stream& stream) const;

  const Setup& setup_;
  int64_t averaged_;
  Model model_;
  Output outputs_;
  Tensor labels_;
  Stream stream_;
};

}  // namespace medley::audit
