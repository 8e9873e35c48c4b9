// LG-FedAvg's server, on which FedGen builds: the clients' linear heads are averaged by sample count.
#pragma once

#include "methods/parts/shared_head.h"

namespace medley {

class AveragedHeadServer : public Server {
 public:
  static constexpr const char* kTrain = "train";

  /// One step, which sends the head and `more`, and whose answer upload() gives.
  static Protocol protocol(const Setup& setup, Schema more, const Names& losses);
  static Message upload(const Context& context);

  explicit AveragedHeadServer(const Setup& setup) : head_(setup.initial_head(0)) {}

  void round(Round& round) override { average(round, {}); }
  void state(State& state) override { state("head", head_); }
  Message for_evaluation() const final { return Message(head_); }

 protected:
  /// Runs the step. False if nobody answered.
  bool average(Round& round, Tensors more);
  const Tensors& head() const { return head_; }

 private:
  Tensors head_;
};

}  // namespace medley
