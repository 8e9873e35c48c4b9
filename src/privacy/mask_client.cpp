#include <sodium.h>

#include "privacy/mask_format.h"
#include "privacy/masks.h"

namespace medley::privacy {
namespace {

using namespace masking;

static_assert(sizeof(Box::nonce) == crypto_box_NONCEBYTES &&
              sizeof(Box::sealed) == crypto_box_MACBYTES + sizeof(SecretShares));

struct Secrets {
  Key for_boxes;
  Scalar for_masks;
  Scalar own_mask;
};

// What is remembered. Each step needs what the one before it left, and takes that away.
constexpr const char* kFresh = "fresh";
constexpr const char* kDealt = "dealt";
constexpr const char* kHeld = "held";
constexpr const char* kKnownPeers = "peers";
constexpr const char* kKnownKeys = "keys";

void require(bool condition) {
  if (!condition) throw RunError("the server has left the protocol");
}

Tensor take(Tensors& secrets, const char* name) {
  auto entry = secrets.extract(name);
  require(!entry.empty());
  return entry.mapped();
}

// The clients that the server lists, if they are in order, enough, and include this one.
std::vector<int64_t> peers_in(const Message& down, int self, int64_t fewest) {
  std::vector<int64_t> peers = unpack<int64_t>(down[kPeers]);
  require(std::ssize(peers) >= fewest && std::ranges::adjacent_find(peers, std::greater_equal{}) == peers.end() &&
          std::ranges::binary_search(peers, self) && peers.front() >= 0);
  return peers;
}

// `self` is −1 if the fields of the client's architecture are to stay with it.
FixedPointVector encoded(const MaskedStep& step, const Schema& fields, Tensors values, int self, int64_t terms) {
  const std::string architecture = self < 0 || step.architectures.empty() ? "" : step.architecture_of(self);
  if (!step.architectures.empty()) {
    const double weight = step.weight.empty() ? 1 : values.at(step.weight).item<double>();
    Numbers weights;
    for (const std::string& name : step.ever_summed()) weights.push_back(name == architecture ? weight : 0);
    values[kByArchitecture] = tensor_of(weights);
  }
  FixedPointVector words;
  for (const Field& field : fields) {
    if (!field.architecture.empty() && field.architecture != architecture) {
      words.append_zeros(step.format_of(field), field.most_scalars());
      continue;
    }
    // No sum may wrap around, and the server cannot see which upload would make it.
    const Array own = to_array(values.at(field.name).to(at::kDouble));
    require(own.count() == field.most_scalars() && words.append(step.format_of(field), own.values<double>(), terms));
  }
  return words;
}

}  // namespace

Message Masker::guarded(const std::function<Message()>& answer) {
  try {
    return answer();
  } catch (const RunError&) {
    forget();
    return {};
  }
}

Message Masker::handle(const MaskedStep& step, const std::string& stage, const Message& down, int self,
                       Entropy entropy) {
  if (down.fields().contains(kMaskSeed)) entropy = Entropy(unpack<Key>(down[kMaskSeed]).at(0));
  return guarded([&] {
    if (stage.ends_with(kKeysStep)) return publish_keys(entropy);
    return stage.ends_with(kSharesStep) ? deal_shares(step, down, self, entropy) : reveal(step, down, self);
  });
}

Message Masker::mask(const MaskedStep& step, const Tensors& values, const Message& down, int self) {
  return guarded([&] { return upload(step, values, down, self); });
}

bool Masker::sums_own_architecture(const MaskedStep& step, const Message& down, int self) {
  return step.architectures.empty() ||
         step.summed_among(unpack<int64_t>(down[kPeers])).contains(step.architecture_of(self));
}

Message Masker::without_shares(const Message& down) {
  Tensors fields = down.fields();
  fields.erase(kPeers);
  fields.erase(kBoxes);
  fields.erase(kMaskSeed);
  return Message(fields);
}

Message Masker::publish_keys(Entropy& entropy) {
  Secrets own{.for_masks = random_scalar(entropy), .own_mask = random_scalar(entropy)};
  PublicKeys keys{.for_masks = public_key_of(own.for_masks), .own_mask = hash_of(own.own_mask)};
  Key seed{};
  entropy.fill(seed);
  crypto_box_seed_keypair(keys.for_boxes.data(), own.for_boxes.data(), seed.data());
  secrets_ = {{kFresh, pack<Secrets>({own})}};
  return {{kKeys, pack<PublicKeys>({keys})}};
}

Message Masker::deal_shares(const MaskedStep& step, const Message& down, int self, Entropy& entropy) {
  const Tensor packed = take(secrets_, kFresh);
  const Secrets own = unpack<Secrets>(packed).front();
  const std::vector<int64_t> peers = peers_in(down, self, step.threshold);
  require(peers.back() < step.clients);
  const std::vector<PublicKeys> keys = unpack<PublicKeys>(down[kKeys]);
  const int64_t threshold = needed(step.threshold, peers.size());
  const std::vector<Scalar> for_masks = split_secret(own.for_masks, peers, threshold, entropy);
  const std::vector<Scalar> own_mask = split_secret(own.own_mask, peers, threshold, entropy);

  std::vector<Box> boxes(peers.size());
  for (size_t i = 0; i < peers.size(); ++i) {
    const SecretShares holding{self, peers[i], for_masks[i], own_mask[i]};
    entropy.fill(boxes[i].nonce);
    require(crypto_box_easy(boxes[i].sealed.data(), reinterpret_cast<const uint8_t*>(&holding), sizeof holding,
                            boxes[i].nonce.data(), keys[i].for_boxes.data(), own.for_boxes.data()) == 0);
  }
  secrets_ = {{kDealt, packed}, {kKnownPeers, down[kPeers]}, {kKnownKeys, down[kKeys]}};
  return {{kBoxes, pack(boxes)}};
}

Message Masker::upload(const MaskedStep& step, const Tensors& values, const Message& down, int self) {
  const Secrets own = unpack<Secrets>(take(secrets_, kDealt)).front();
  const std::vector<int64_t> began = unpack<int64_t>(secrets_.at(kKnownPeers));
  const std::vector<PublicKeys> keys = unpack<PublicKeys>(take(secrets_, kKnownKeys));
  const std::vector<int64_t> dealers = peers_in(down, self, needed(step.threshold, began.size()));
  require(!values.empty() && std::ranges::includes(began, dealers));

  const Schema fields = step.travelling();
  FixedPointVector words =
      encoded(step, fields, values, sums_own_architecture(step, down, self) ? self : -1, std::ssize(dealers));

  apply_own_mask(words, own.own_mask, true);
  const std::vector<Box> boxes = unpack<Box>(down[kBoxes]);
  std::vector<SecretShares> held(dealers.size());
  for (size_t i = 0; i < dealers.size(); ++i) {
    const PublicKeys& theirs = keys[std::ranges::lower_bound(began, dealers[i]) - began.begin()];
    require(crypto_box_open_easy(reinterpret_cast<uint8_t*>(&held[i]), boxes[i].sealed.data(), boxes[i].sealed.size(),
                                 boxes[i].nonce.data(), theirs.for_boxes.data(), own.for_boxes.data()) == 0);
    require(held[i].dealer == dealers[i] && held[i].holder == self);
    if (dealers[i] != self) apply_pair_mask(words, own.for_masks, theirs.for_masks, self < dealers[i]);
  }
  secrets_[kHeld] = pack(held);

  Tensors masked;
  for (size_t i = 0; i < fields.size(); ++i) {
    Shape shape = fields[i].largest_shape();
    if (const int64_t width = step.format_of(fields[i]).words; width > 1) shape.push_back(width);
    const std::span<const uint64_t> own_words = words.words_of(i);
    masked[kMasked + fields[i].name] = tensor_of(std::vector<int64_t>(own_words.begin(), own_words.end())).view(shape);
  }
  return Message(masked);
}

// Of each dealer, the share of one secret and never of both.
Message Masker::reveal(const MaskedStep& step, const Message& down, int self) {
  const std::vector<SecretShares> held = unpack<SecretShares>(take(secrets_, kHeld));
  const std::vector<int64_t> survivors = peers_in(down, self, needed(step.threshold, secrets_.at(kKnownPeers).size(0)));
  require(std::ranges::includes(held, survivors, {}, &SecretShares::dealer));
  std::vector<int64_t> dealers(held.size());
  std::ranges::transform(held, dealers.begin(), &SecretShares::dealer);
  require(step.without_exposed(survivors, dealers) == survivors);
  forget();
  std::vector<Scalar> shares(held.size());
  std::ranges::transform(held, shares.begin(), [&](const SecretShares& holding) {
    return std::ranges::binary_search(survivors, holding.dealer) ? holding.own_mask : holding.for_masks;
  });
  return {{kShares, pack(shares)}};
}

}  // namespace medley::privacy
