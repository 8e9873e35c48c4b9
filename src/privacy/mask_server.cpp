#include "privacy/mask_format.h"
#include "privacy/masks.h"

namespace medley::privacy {
namespace {

using namespace masking;

std::vector<int64_t> senders_of(const std::vector<Reply>& replies) {
  std::vector<int64_t> clients(replies.size());
  std::ranges::transform(replies, clients.begin(), &Reply::client);
  return clients;
}

// One sum. Each stage is with those who answered the one before.
class MaskedSum {
 public:
  MaskedSum(const Gather& gather, const MaskedStep& step) : gather_(gather), step_(step), fields_(step.travelling()) {}

  Sums run(const Cohort& cohort, const Down& down) {
    const std::vector<Reply> published = gather_(step_.name + kKeysStep, cohort, Message{});
    needed_ = needed(step_.threshold, published.size());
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

    std::vector<Reply> uploads = gather_(step_.name, present_, [&](int client) {
      const size_t place = std::ranges::lower_bound(began, client) - began.begin();
      std::vector<Box> inbox(boxes.size());
      std::ranges::transform(boxes, inbox.begin(), [&](const std::vector<Box>& from) { return from[place]; });
      Tensors fields = (down.index() == 0 ? std::get<0>(down) : std::get<1>(down)(client)).fields();
      fields.insert({{kPeers, tensor_of(dealers)}, {kBoxes, pack(inbox)}});
      return Message(fields);
    });
    const std::vector<int64_t> survivors = step_.without_exposed(senders_of(uploads), dealers);
    std::erase_if(uploads, [&](const Reply& reply) { return !std::ranges::binary_search(survivors, reply.client); });
    go_on_with(uploads);
    FixedPointVector total = added(uploads);
    unmask(total, dealers, survivors,
           gather(kUnmaskStep, Message{{kPeers, tensor_of(survivors)}}, kShares, dealers.size()));
    return decoded(total, static_cast<int>(survivors.size()));
  }

 private:
  void go_on_with(const std::vector<Reply>& replies) {
    if (std::ssize(replies) < needed_)
      throw Abandoned("only {} sites stayed, and it needs {}", replies.size(), needed_);
    present_.resize(replies.size());
    std::ranges::transform(replies, present_.begin(), &Reply::client);
  }

  std::vector<Reply> gather(const char* ending, const Message& down, const char* field, size_t rows) {
    std::vector<Reply> replies = gather_(step_.name + ending, present_, down);
    std::erase_if(replies, [&](const Reply& reply) { return std::cmp_not_equal(reply.message[field].size(0), rows); });
    go_on_with(replies);
    return replies;
  }

  FixedPointVector added(const std::vector<Reply>& uploads) const {
    FixedPointVector total;
    for (const Field& field : fields_) total.append_zeros(step_.format_of(field), field.most_scalars());
    for (const Reply& reply : uploads) {
      std::vector<uint64_t> words;
      for (const Field& field : fields_)
        std::ranges::copy(unpack<uint64_t>(reply.message[kMasked + field.name]), std::back_inserter(words));
      total.add(words);
    }
    return total;
  }

  // Takes off the survivors' own masks, and the pair masks that those who dropped out did not cancel.
  void unmask(FixedPointVector& total, const std::vector<int64_t>& dealers, const std::vector<int64_t>& survivors,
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

  Sums decoded(const FixedPointVector& total, int clients) const {
    Tensors values;
    for (size_t i = 0; i < fields_.size(); ++i)
      values[fields_[i].name] = tensor_of(total.values_of(i)).view(fields_[i].largest_shape());
    const auto by_architecture = values.extract(kByArchitecture);
    const std::set<std::string> summed = step_.ever_summed();
    Sums sums{.clients = clients};
    for (const Field& field : fields_) {
      if (field.name == kByArchitecture) continue;
      double weight = step_.weight.empty() ? clients : values.at(step_.weight).item<double>();
      if (!field.architecture.empty())
        weight =
            by_architecture.mapped()[std::distance(summed.begin(), summed.find(field.architecture))].item<double>();
      if (weight == 0 && !field.architecture.empty()) {
        values.erase(field.name);
      } else {
        sums.weights[field.name] = weight;
      }
    }
    sums.total = Message(values);
    return sums;
  }

  const Gather& gather_;
  const MaskedStep& step_;
  Schema fields_;
  int64_t needed_ = 0;
  Cohort present_;
  std::map<int64_t, PublicKeys> keys_;
};

}  // namespace

Sums masked_sum(const Gather& gather, const MaskedStep& step, const Cohort& cohort, const Down& down) {
  return MaskedSum(gather, step).run(cohort, down);
}

Sums masked_sum(Round& round, const MaskedStep& step, const Cohort& cohort, const Down& down) try {
  return masked_sum(std::bind_front(&Round::gather, &round), step, cohort, down);
} catch (const Abandoned& why) {
  round.warn(fmt::format("the masked sum of the step {} was given up: {}", step.name, why.what()));
  // Nobody reveals anything to an empty list, and all forget their secrets.
  round.gather(step.name + kUnmaskStep, cohort, Message{{kPeers, zeros({0}, DType::kInt64)}});
  return {};
}

}  // namespace medley::privacy
