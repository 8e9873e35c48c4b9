#include <numeric>

#include "privacy/mask_format.h"
#include "privacy/masks.h"

namespace medley::privacy {
namespace {

template <class Row>
Field rows_of(const char* name, Extent rows) {
  return {name, Content::kMetrics, DType::kUint8, {rows, sizeof(Row)}};
}

}  // namespace

std::vector<Step> MaskedStep::steps(const Schema& down, const Names& losses) const {
  using namespace masking;
  const Extent some = up_to(clients);
  const Field peers = counts(kPeers, {some});
  Step upload{.name = name, .down = down, .up = individual({}), .losses = losses};
  upload.down.insert(upload.down.end(), {peers, rows_of<Box>(kBoxes, some)});
  for (const Field& field : travelling()) {
    Field masked{kMasked + field.name, field.content, DType::kInt64, field.shape};
    if (const int64_t words = format_of(field).words; words > 1) masked.shape.emplace_back(words);
    upload.up.schema.push_back(std::move(masked));
  }
  return {{.name = name + kKeysStep, .up = individual({rows_of<PublicKeys>(kKeys, 1)})},
          {.name = name + kSharesStep,
           .down = {peers, rows_of<PublicKeys>(kKeys, some)},
           .up = individual({rows_of<Box>(kBoxes, some)})},
          upload,
          {.name = name + kUnmaskStep, .down = {peers}, .up = individual({rows_of<Scalar>(kShares, some)})}};
}

FixedPoint MaskedStep::format_of(const Field& field) const {
  // The squares of float32's largest and smallest numbers have their digits between 2⁻⁴⁰⁰ and 2³⁰⁰.
  if (width == Width::kExact) return field.dtype == DType::kInt64 ? FixedPoint{1, 0} : FixedPoint{12, 400};
  return width == Width::kWide && field.dtype == DType::kFloat64 ? FixedPoint{2, 40} : FixedPoint();
}

Schema MaskedStep::travelling() const {
  const std::set<std::string> summed = ever_summed();
  Schema all = fields;
  std::erase_if(
      all, [&](const Field& field) { return !field.architecture.empty() && !summed.contains(field.architecture); });
  if (!architectures.empty()) all.push_back(metrics(masking::kByArchitecture, {std::ssize(summed)}));
  std::ranges::sort(all, {}, &Field::name);
  return all;
}

std::set<std::string> MaskedStep::summed_among(std::span<const int64_t> some) const {
  std::map<std::string, int> holders;
  std::set<std::string> summed;
  for (const int64_t client : architectures.empty() ? std::span<const int64_t>() : some) {
    if (++holders[architecture_of(client)] == kFewestToMask) summed.insert(architecture_of(client));
  }
  return summed;
}

std::set<std::string> MaskedStep::ever_summed() const {
  std::vector<int64_t> all(architectures.empty() ? 0 : clients);
  std::iota(all.begin(), all.end(), 0);
  return summed_among(all);
}

std::vector<int64_t> MaskedStep::without_exposed(std::vector<int64_t> survivors,
                                                 std::span<const int64_t> dealers) const {
  if (architectures.empty()) return survivors;
  const std::set<std::string> sent = summed_among(dealers);
  const std::set<std::string> hidden = summed_among(survivors);
  std::erase_if(survivors, [&](int64_t client) {
    return sent.contains(architecture_of(client)) && !hidden.contains(architecture_of(client));
  });
  return survivors;
}

std::string step_behind(const std::string& masked_step) {
  for (const std::string_view ending : {masking::kKeysStep, masking::kSharesStep, masking::kUnmaskStep}) {
    if (masked_step.ends_with(ending)) return masked_step.substr(0, masked_step.size() - ending.size());
  }
  return masked_step;
}

}  // namespace medley::privacy
