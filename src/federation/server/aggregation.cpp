#include "federation/server/aggregation.h"

#include <cmath>
#include <map>
#include <numeric>

#include "federation/plan/site_options.h"
#include "privacy/options.h"

namespace medley {
namespace {

// Counts and masks are what a method divides by, so they are added as they are.
bool is_measurement(const Field& field) {
  return (field.dtype == DType::kFloat32 || field.dtype == DType::kFloat64) && field.content != Content::kCounts &&
         field.content != Content::kLabels;
}

std::vector<double> doubles_of(const Array& array, int64_t first, int64_t count) {
  const auto copy = [&]<class T>(std::span<T> values) {
    return std::vector<double>(values.begin() + first, values.begin() + first + count);
  };
  switch (array.dtype()) {
    case DType::kBool:
      return copy(array.values<bool>());
    case DType::kUint8:
      return copy(array.values<uint8_t>());
    case DType::kInt64:
      return copy(array.values<int64_t>());
    case DType::kFloat32:
      return copy(array.values<float>());
    default:
      return copy(array.values<double>());
  }
}

std::vector<double> doubles_of(const Array& array) { return doubles_of(array, 0, array.count()); }

// What a field is measured from: zeros, unless it is weights that came down.
std::vector<double> origin_of(const Field& field, const Array& upload, const Arrays& sent) {
  const auto found = sent.find(field.name);
  const bool echoed =
      field.content == Content::kWeights && found != sent.end() && found->second.shape() == upload.shape();
  return echoed ? doubles_of(found->second) : std::vector<double>(upload.count());
}

}  // namespace

void check_aggregation(const Config& config) {
  const char* why = nullptr;
  if (config[options::kNoiseAtServer])
    why = "the server's noise is made for a plain sum; use privacy.noise_at = \"site\"";
  if (config[options::kSecureSum]) why = "with privacy.secure_aggregation the server sees only the sum of the uploads";
  if (why == nullptr) return;
  if (RobustSum::is_wanted(config)) config.refuse(options::kAggregationRule, why);
  if (config[options::kClipNorm] > 0) config.refuse(options::kClipNorm, why);
}

Arrays clipped(Arrays upload, const Arrays& sent, const Schema& schema, const Config& config) {
  Schema fields = schema;
  std::erase_if(fields, [&](const Field& field) { return !is_measurement(field) || !upload.contains(field.name); });
  std::map<Content, double> squares;
  for (const Field& field : fields) {
    const std::vector<double> origin = origin_of(field, upload[field.name], sent);
    squares[field.content] +=
        std::inner_product(origin.begin(), origin.end(), doubles_of(upload[field.name]).begin(), 0.0, std::plus{},
                           [](double from, double to) { return (to - from) * (to - from); });
  }
  for (const Field& field : fields) {
    const double scale = config[options::kClipNorm] / std::sqrt(squares[field.content]);
    if (scale >= 1) continue;
    Array& array = upload[field.name];
    const std::vector<double> origin = origin_of(field, array, sent);
    const Array shorter(DType::kFloat64, array.shape());
    std::ranges::transform(origin, doubles_of(array), shorter.values<double>().begin(),
                           [&](double from, double to) { return from + scale * (to - from); });
    array = shorter;
  }
  return upload;
}

bool RobustSum::is_wanted(const Config& config) { return config[options::kAggregationRule] != AggregationRule::kMean; }

RobustSum::RobustSum(Schema schema, const Config& config, int64_t classes)
    : schema_(std::move(schema)), classes_(classes) {
  if (config[options::kAggregationRule] == AggregationRule::kTrimmedMean) trim_ = config[options::kTrim];
}

void RobustSum::add(const Arrays& upload, double weight) { senders_.push_back({upload, weight}); }

const Field* RobustSum::mask_for(const Field& field) const {
  const int64_t rows = field.shape.empty() ? 0 : field.shape.front().size;
  if (field.content == Content::kWeights || rows == 0 || rows % classes_ != 0) return nullptr;
  const auto mask = std::ranges::find_if(schema_, [&](const Field& some) {
    return !is_measurement(some) && some.shape.size() == 1 && some.shape.front().size == rows &&
           some.architecture.empty();
  });
  return mask == schema_.end() ? nullptr : &*mask;
}

Array RobustSum::total_of(const Field& field, const std::vector<const Sender*>& senders) const {
  const Array total(DType::kFloat64, senders.front()->upload.at(field.name).shape());
  const Field* mask = mask_for(field);
  constexpr int64_t kBlock = 4096;  // values that are widened at a time
  const int64_t width = mask != nullptr ? total.count() / mask->shape.front().size : kBlock;
  for (int64_t first = 0; first < total.count(); first += width) {
    const int64_t count = std::min(width, total.count() - first);
    std::vector<std::vector<double>> rows;
    double divisor = 0;
    for (const Sender* sender : senders) {
      // With counts in place of a mask, a row is the sum over so many samples.
      const double held = mask != nullptr ? doubles_of(sender->upload.at(mask->name), first / width, 1).front() : 1;
      if (held <= 0) continue;
      divisor += held * sender->weight;
      for (double& value : rows.emplace_back(doubles_of(sender->upload.at(field.name), first, count))) value /= held;
    }
    std::vector<double> column(rows.size());
    for (int64_t i = 0; i < count; ++i) {
      std::ranges::transform(rows, column.begin(), [&](const std::vector<double>& row) { return row[i]; });
      total.values<double>()[first + i] = rows.empty() ? 0 : divisor * estimate(column);
    }
  }
  return total;
}

double RobustSum::estimate(std::vector<double>& values) const {
  std::ranges::sort(values);
  const size_t most = (values.size() - 1) / 2;  // The median is the mean that trims most.
  const size_t dropped =
      trim_ ? std::min(most, static_cast<size_t>(*trim_ * static_cast<double>(values.size()) + 1e-9)) : most;
  const std::span kept = std::span(values).subspan(dropped, values.size() - 2 * dropped);
  return std::accumulate(kept.begin(), kept.end(), 0.0) / static_cast<double>(kept.size());
}

Arrays RobustSum::totals() const {
  Arrays totals;
  for (const Field& field : schema_) {
    std::vector<const Sender*> senders;
    for (const Sender& sender : senders_) {
      if (sender.upload.contains(field.name)) senders.push_back(&sender);
    }
    if (is_measurement(field) && !senders.empty()) totals[field.name] = total_of(field, senders);
  }
  return totals;
}

}  // namespace medley
