#include "privacy/mask_format.h"
#include "privacy/masks.h"

namespace medley::privacy {
namespace {

using namespace masking;

template <class Row>
Field rows_of(const char* name, Extent rows) {
  return {name, Content::kMetrics, DType::kUint8, {rows, sizeof(Row)}};
}

std::vector<int64_t> senders_of(const std::vector<Reply>& replies) {
  std::vector<int64_t> clients(replies.size());
  std::ranges::transform(replies, clients.begin(), &Reply::client);
  return clients;
}

// The sum cannot be finished.
class Abandoned : public RunError {
 public:
  using RunError::RunError;
};

// One sum. Each stage is with those who answered the one before.
class MaskedSum {
 public:
  MaskedSum(Round& round, std::string step, const Schema& fields) : round_(round), step_(std::move(step)) {
    for (const Field& field : fields) fields_.emplace(field.name, field);
  }

  Sums run(const Cohort& cohort, const Down& down, int64_t threshold) {
    const std::vector<Reply> published = round_.gather(step_ + kKeysStep, cohort, Message{});
    needed_ = needed(threshold, published.size());
    go_on_with(published);
    const std::vector<int64_t> began = senders_of(published);
    std::vector<PublicKeys> keys;
    keys.reserve(published.size());
    for (const Reply& reply : published)
      keys.push_back(keys_[reply.client] = unpack<PublicKeys>(reply.message[kKeys]).front());

    const std::vector<Reply> dealt =
        gather(kSharesStep, Message{{kPeers, tensor_of(began)}, {kKeys, pack(keys)}}, kBoxes, began.size());
    const std::vector<int64_t> dealers = senders_of(dealt);
    std::vector<std::vector<Box>> boxes(dealt.size());
    std::ranges::transform(dealt, boxes.begin(), [](const Reply& reply) { return unpack<Box>(reply.message[kBoxes]); });

    const std::vector<Reply> uploads = round_.gather(step_, present_, [&](int client) {
      const size_t place = std::ranges::lower_bound(began, client) - began.begin();
      std::vector<Box> inbox(boxes.size());
      std::ranges::transform(boxes, inbox.begin(), [&](const std::vector<Box>& from) { return from[place]; });
      Tensors fields = (down.index() == 0 ? std::get<0>(down) : std::get<1>(down)(client)).fields();
      fields.insert({{kPeers, tensor_of(dealers)}, {kBoxes, pack(inbox)}});
      return Message(fields);
    });
    go_on_with(uploads);
    const std::vector<int64_t> survivors = senders_of(uploads);
    std::vector<uint64_t> total = added(uploads);
    unmask(total, dealers, survivors,
           gather(kUnmaskStep, Message{{kPeers, tensor_of(survivors)}}, kShares, dealers.size()));
    return decoded(total, static_cast<int>(survivors.size()));
  }

  // Nobody reveals anything to an empty list, and all forget their secrets.
  void call_off(const Cohort& cohort) {
    round_.gather(step_ + kUnmaskStep, cohort, Message{{kPeers, zeros({0}, DType::kInt64)}});
  }

 private:
  void go_on_with(const std::vector<Reply>& replies) {
    if (std::ssize(replies) < needed_)
      throw Abandoned("only {} sites stayed, and it needs {}", replies.size(), needed_);
    present_.resize(replies.size());
    std::ranges::transform(replies, present_.begin(), &Reply::client);
  }

  std::vector<Reply> gather(const char* ending, const Message& down, const char* field, size_t rows) {
    std::vector<Reply> replies = round_.gather(step_ + ending, present_, down);
    std::erase_if(replies, [&](const Reply& reply) { return std::cmp_not_equal(reply.message[field].size(0), rows); });
    go_on_with(replies);
    return replies;
  }

  std::vector<uint64_t> added(const std::vector<Reply>& uploads) const {
    std::vector<uint64_t> total;
    for (const auto& [name, field] : fields_) {
      const size_t first = total.size();
      total.resize(first + field.most_scalars());
      for (const Reply& reply : uploads) {
        const std::vector<uint64_t> words = unpack<uint64_t>(reply.message[kMasked + name]);
        for (size_t i = 0; i < words.size(); ++i) total[first + i] += words[i];
      }
    }
    return total;
  }

  // Takes off the survivors' own masks, and the pair masks that those who dropped out did not cancel.
  void unmask(std::vector<uint64_t>& total, const std::vector<int64_t>& dealers, const std::vector<int64_t>& survivors,
              std::vector<Reply> revealed) const {
    revealed.resize(needed_);
    const Combiner combine(senders_of(revealed));
    std::vector<std::vector<Scalar>> by_dealer(dealers.size());
    for (const Reply& reply : revealed) {
      const std::vector<Scalar> shares = unpack<Scalar>(reply.message[kShares]);
      for (size_t i = 0; i < shares.size(); ++i) by_dealer[i].push_back(shares[i]);
    }
    for (size_t i = 0; i < dealers.size(); ++i) {
      const Scalar secret = combine(by_dealer[i]);
      const PublicKeys& keys = keys_.at(dealers[i]);
      const bool survived = std::ranges::binary_search(survivors, dealers[i]);
      if (survived ? hash_of(secret) != keys.own_mask : public_key_of(secret) != keys.for_masks) {
        throw Abandoned("the shares of client {}'s secret do not fit together", dealers[i]);
      }
      if (survived) {
        apply_own_mask(total, secret, false);
        continue;
      }
      for (const int64_t other : survivors)
        apply_pair_mask(total, secret, keys_.at(other).for_masks, dealers[i] < other);
    }
  }

  Sums decoded(const std::vector<uint64_t>& total, int clients) const {
    Sums sums{.clients = clients};
    Tensors values;
    auto next = total.begin();
    for (const auto& [name, field] : fields_) {
      Shape shape(field.shape.size());
      std::ranges::transform(field.shape, shape.begin(), &Extent::size);
      values[name] =
          tensor_of(std::vector<int64_t>(next, next + count_of(shape))).view(shape).to(at::kDouble) * kFixedPointUnit;
      sums.weights[name] = clients;
      next += count_of(shape);
    }
    sums.total = Message(values);
    return sums;
  }

  Round& round_;
  std::string step_;
  std::map<std::string, Field> fields_;  // in the order of a message's
  int64_t needed_ = 0;
  Cohort present_;
  std::map<int64_t, PublicKeys> keys_;
};

}  // namespace

std::vector<Step> masked_steps(const Step& step, const Schema& fields, int clients) {
  const Extent some = up_to(clients);
  const Field peers = counts(kPeers, {some});
  Step upload{.name = step.name, .down = step.down, .up = individual({}), .losses = step.losses};
  upload.down.insert(upload.down.end(), {peers, rows_of<Box>(kBoxes, some)});
  for (const Field& field : fields)
    upload.up.schema.push_back({kMasked + field.name, field.content, DType::kInt64, field.shape});
  return {{.name = step.name + kKeysStep, .up = individual({rows_of<PublicKeys>(kKeys, 1)})},
          {.name = step.name + kSharesStep,
           .down = {peers, rows_of<PublicKeys>(kKeys, some)},
           .up = individual({rows_of<Box>(kBoxes, some)})},
          upload,
          {.name = step.name + kUnmaskStep, .down = {peers}, .up = individual({rows_of<Scalar>(kShares, some)})}};
}

std::string step_behind(const std::string& masked_step) {
  for (const std::string_view ending : {kKeysStep, kSharesStep, kUnmaskStep}) {
    if (masked_step.ends_with(ending)) return masked_step.substr(0, masked_step.size() - ending.size());
  }
  return masked_step;
}

Sums masked_sum(Round& round, const std::string& step, const Schema& fields, const Cohort& cohort, const Down& down,
                int64_t threshold) {
  MaskedSum sum(round, step, fields);
  try {
    return sum.run(cohort, down, threshold);
  } catch (const Abandoned& why) {
    round.warn(fmt::format("the masked sum of the step {} was given up: {}", step, why.what()));
    sum.call_off(cohort);
    return {};
  }
}

}  // namespace medley::privacy
