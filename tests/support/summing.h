// A method whose uploads the test chooses, and whose server keeps what it gets.
#pragma once

#include "support/federation.h"

namespace medley::test {

struct Summing {
  using Script = std::function<Message(const Context&)>;

  Upload up;
  Script script;
  std::vector<Sums> sums;  ///< One for each round.
  std::vector<Reply> replies;

  Method method() {
    struct Keeper : Server {
      Summing& test;
      explicit Keeper(Summing& owner) : test(owner) {}
      void round(Round& round) override {
        if (test.up.kind == Upload::Kind::kSummed)
          return test.sums.push_back(round.sum("add", round.cohort(), Message{}));
        std::ranges::copy(round.gather("add", round.cohort(), Message{}), std::back_inserter(test.replies));
      }
    };
    struct Sender : Client {
      Summing& test;
      explicit Sender(Summing& owner) : test(owner) {}
      Message handle(const std::string&, const Message&, Context& context) override { return test.script(context); }
      std::vector<Predictor> predictors(const Message&, const Model&) const override { return {}; }
    };
    return {.name = "summing",
            .protocol =
                [this](const Setup&) { return Protocol{.steps = {{.name = "add", .up = up}}, .predictors = {"none"}}; },
            .server = [this](const Setup&) { return std::make_unique<Keeper>(*this); },
            .client = [this](const Setup&) { return std::make_unique<Sender>(*this); }};
  }
};

}  // namespace medley::test
