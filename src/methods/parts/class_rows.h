// What the methods have in common whose messages hold one vector for each class.
#pragma once

#include "methods/internals.h"
#include "train/prototypes.h"

namespace medley {

/// An upload of labelled rows: `rows`, whose first side is a bound, and the int64 field "labels".
Upload labelled_rows(const Field& rows);
/// Such a message, from those rows of a [classes, width] table that `held` marks.
Message held_rows(const std::string& field, const Tensor& table, const Tensor& held);
/// Whether all of a reply's "labels" are classes. If not, the user is warned.
bool has_valid_labels(const Reply& reply, int64_t classes, Round& round);
/// The rows of all valid replies, with their labels, or nothing if there is no row.
std::optional<Batch> pooled_rows(const std::vector<Reply>& replies, const std::string& field, int64_t classes,
                                 Round& round);

/// A table as it is sent down: the fields "global" and "known".
Schema table_schema(const Field& global);
Message table_message(const Bank& table);

/// The mean squared difference between each row and its class's in the table. A sample whose class has none adds
/// nothing, but counts in the divisor.
Tensor squared_gap(const Tensor& rows, const Tensor& labels, const Message& table);

/// For a table of prototypes: the nearest one, as soon as there is any, and the client's own head.
Names prototype_predictor_names();
std::vector<Predictor> prototype_predictors(const Message& table, const Model& model);

/// A server whose round is one step: it sends its table, and replaces each class's row by the mean of those that come
/// back. Each holder of a class counts once, whatever its sample size. A class that nobody sent keeps its last row.
class ClassMeanServer : public Server {
 public:
  static constexpr const char* kTrain = "train";

  /// That step. `global` declares the table, and upload() gives the answer.
  static Step step(const Field& global, const Names& losses);
  static Message upload(const ClassMeans& means) { return {{"means", means.means()}, {"held", means.held()}}; }

  ClassMeanServer(int64_t classes, int64_t width) : table_(classes, width) {}

  void round(Round& round) override;
  void state(State& state) override { state("global", table_.prototypes)("known", table_.known); }

 protected:
  Message table() const { return table_message(table_); }

 private:
  Bank table_;
};

}  // namespace medley
