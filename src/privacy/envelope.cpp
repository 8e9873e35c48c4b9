#include "privacy/envelope.h"

#include <cmath>

#include "medley/errors.h"

namespace medley::privacy {
namespace {

constexpr double kShareOfMarks = 0.25;

bool is_bounded(const Field& field) { return std::ranges::any_of(field.shape, &Extent::bounded); }

bool was_sent_down(const Field& field, const Schema& down) {
  const auto sent = std::ranges::find(down, field.name, &Field::name);
  return field.content == Content::kWeights && sent != down.end() && sent->describe() == field.describe();
}

// The nearest thing to a distribution in each row.
Tensor normalised(const Tensor& rows) {
  const Tensor positive = rows.clamp_min(1e-12);
  return positive / positive.sum(-1, true);
}

}  // namespace

Envelope::Envelope(const Step& step, int64_t classes, double clip) {
  const Schema& fields = step.up.schema;
  const auto names_rows = [](const Field& field) {
    return field.content == Content::kLabels && field.dtype == DType::kInt64 && field.shape.size() == 1 &&
           is_bounded(field);
  };
  if (const auto found = std::ranges::find_if(fields, names_rows); found != fields.end()) labels_ = found->name;

  int64_t marks = 0;
  for (const Field& field : fields) {
    Part part{.field = field,
              .role = role_of(field, step),
              .name = "noisy/" + field.name,
              .shape = field.largest_shape(),
              .by_class = is_bounded(field) && !labels_.empty()};
    // Predictions have a row for each public sample, and weights are sent whole.
    const bool public_rows = is_bounded(field) && !part.by_class && field.content == Content::kPredictions;
    const bool fits = part.by_class ? field.shape[0].bounded && part.shape[0] <= classes
                                    : !is_bounded(field) || public_rows || field.content == Content::kWeights;
    if (!fits || (part.role == Role::kWithheld && field.content == Content::kLabels)) {
      throw InputError(
          "noise cannot cover \"{}\" of the step {}: it has a row for each sample, or labels of its own kind",
          field.name, step.name);
    }
    public_rows_ |= public_rows;
    if (part.by_class) part.shape[0] = classes;
    if (part.role == Role::kMark || part.role == Role::kClass) marks += count_of(part.shape);
    parts_.push_back(std::move(part));
  }
  clip *= 1 - 1e-6;  // Rounding to float32 must not pass it.
  value_length_ = marks == 0 ? clip : clip * std::sqrt(1 - kShareOfMarks);
  if (marks > 0) mark_scale_ = 2 * clip * std::sqrt(kShareOfMarks / static_cast<double>(marks));
}

Envelope::Role Envelope::role_of(const Field& field, const Step& step) const {
  if (field.name == labels_) return Role::kClass;
  if (field.dtype == DType::kInt64 || field.name == step.up.weight) return Role::kWithheld;
  if (field.dtype == DType::kBool || field.content == Content::kLabels) return Role::kMark;
  return was_sent_down(field, step.down) ? Role::kChange : Role::kValue;
}

Schema Envelope::schema() const {
  Schema schema;
  for (const Part& part : parts_) {
    if (part.role == Role::kWithheld) continue;
    const bool keeps_bound = public_rows_ && part.field.content == Content::kPredictions;
    schema.push_back({part.name, part.field.content, DType::kFloat32,
                      keeps_bound ? part.field.shape : std::vector<Extent>(part.shape.begin(), part.shape.end()),
                      part.field.architecture});
  }
  // A sum of counts alone still needs a field, by which its senders are counted.
  if (schema.empty()) schema.push_back({"noisy/nothing", Content::kMetrics, DType::kFloat32, {0}});
  return schema;
}

bool Envelope::refers_down() const { return std::ranges::find(parts_, Role::kChange, &Part::role) != parts_.end(); }

Tensor Envelope::laid_out(const Part& part, const Message& up, const Message& down) const {
  Tensor nothing = zeros(part.shape, DType::kFloat64);
  if (up.fields().empty()) return nothing;
  if (part.role == Role::kClass) return nothing.index_fill(0, up[labels_], 1);
  Tensor value = up[part.field.name].detach().to(at::kDouble);
  if (part.by_class) return nothing.index_add(0, up[labels_], value);
  if (public_rows_ && part.field.content == Content::kPredictions) return value;
  if (value.sizes() != nothing.sizes()) return nothing;
  return part.role == Role::kChange ? value - down[part.field.name] : value;
}

Tensors Envelope::seal(const Message& up, const Message& down, const std::string& architecture) const {
  Tensors sealed;
  double squares = 0;
  for (const Part& part : parts_) {
    if (part.role == Role::kWithheld || !is_for(part, architecture)) continue;
    const Tensor& value = sealed[part.name] = laid_out(part, up, down);
    if (part.role == Role::kValue || part.role == Role::kChange) squares += value.square().sum().item<double>();
  }
  const bool finite = std::isfinite(squares);
  for (const Part& part : parts_) {
    if (!sealed.contains(part.name)) continue;
    Tensor& value = sealed[part.name];
    if (!finite) value = value.new_zeros(value.sizes());
    if (part.role == Role::kMark || part.role == Role::kClass) {
      value = (value.nan_to_num().clamp(0, 1) - 0.5) * mark_scale_;
    } else if (finite && squares > value_length_ * value_length_) {
      value = value * (value_length_ / std::sqrt(squares));
    }
  }
  if (sealed.empty()) sealed["noisy/nothing"] = zeros({0}, DType::kFloat64);
  return sealed;
}

// From the sum of so many sealed fields to the sum of the fields themselves, in float64.
Tensor Envelope::restored(const Part& part, const Tensor& sum, double uploads, const Message& down) const {
  if (part.role == Role::kWithheld) {
    return zeros(part.shape, DType::kFloat64) + (part.field.content == Content::kCounts ? uploads : 0);
  }
  Tensor value = sum.to(at::kDouble);
  if (part.role == Role::kMark || part.role == Role::kClass) {
    value = (value / mark_scale_ + uploads / 2).clamp(0, uploads);
    return part.field.dtype == DType::kFloat32 ? uploads * normalised(value) : value.round();
  }
  if (part.role == Role::kChange) value = value.add(down[part.field.name], uploads);
  if (part.field.name.ends_with("running_var")) return value.abs();
  return part.field.name == "probabilities" ? uploads * normalised(value) : value;
}

std::optional<Message> Envelope::open(const Message& sealed, const Message& down,
                                      const std::string& architecture) const {
  Tensors up;
  for (const Part& part : parts_) {
    if (!is_for(part, architecture)) continue;
    const Tensor value = restored(part, part.role == Role::kWithheld ? Tensor() : sealed[part.name], 1, down);
    up[part.field.name] = value.to(zeros({}, part.field.dtype).scalar_type());
  }
  if (labels_.empty()) return Message(up);
  const Tensor present = up[labels_].nonzero().flatten();
  if (present.size(0) == 0) return std::nullopt;
  for (const Part& part : parts_) {
    if (part.by_class)
      up[part.field.name] = part.role == Role::kClass ? present : up[part.field.name].index_select(0, present);
  }
  return Message(up);
}

Sums Envelope::open(const Sums& sealed, const Message& down) const {
  Sums sums{.clients = sealed.clients};
  Tensors total;
  for (const Part& part : parts_) {
    const bool withheld = part.role == Role::kWithheld;
    if (withheld ? sealed.clients == 0 : !sealed.weights.contains(part.name)) continue;
    const double uploads = withheld ? sealed.clients : sealed.weights.at(part.name);
    total[part.field.name] = restored(part, withheld ? Tensor() : sealed.total[part.name], uploads, down);
    sums.weights[part.field.name] = uploads;
  }
  sums.total = Message(total);
  return sums;
}

void add_noise(Tensors& fields, double deviation, Entropy& entropy) {
  for (auto& [name, values] : fields) values = values.add(entropy.normal(values.sizes().vec()), deviation);
}

}  // namespace medley::privacy
