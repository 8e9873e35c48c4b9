#pragma once

#include <optional>

#include "methods/internals.h"
#include "privacy/entropy.h"

namespace medley::privacy {

/// Brings a step's uploads into a form whose shape tells nothing and whose length is bounded, and back again.
///
/// Weights that the server sent travel as the change to them. Rows with a label each are laid out by class. Which
/// classes are present travels as marks of ±½, which get a quarter of the squared length. Counts are withheld, and
/// the server takes them to be 1.
class Envelope {
 public:
  /// Throws InputError if the uploads of this step have no such form.
  Envelope(const Step& step, int64_t classes, double clip);

  /// The float32 fields that stand for an upload.
  Schema schema() const;

  /// Those of a client of this architecture, in float64 and together no longer than the clip. An upload that is empty
  /// or not finite becomes that of no change and no class, since staying silent would tell something too.
  Tensors seal(const Message& up, const Message& down, const std::string& architecture) const;
  /// An upload as the method declares it, or nothing if it is left without rows.
  std::optional<Message> open(const Message& sealed, const Message& down, const std::string& architecture) const;
  /// The same for a sum.
  Sums open(const Sums& sealed, const Message& down) const;

  /// Whether opening needs the message that the server sent.
  bool refers_down() const;

 private:
  enum class Role : uint8_t { kValue, kChange, kMark, kClass, kWithheld };
  struct Part {
    Field field;
    Role role;
    std::string name;  // when sealed
    Shape shape;       // when sealed, at its largest
    bool by_class;
  };

  static bool is_for(const Part& part, const std::string& architecture) {
    return part.field.architecture.empty() || part.field.architecture == architecture;
  }
  Role role_of(const Field& field, const Step& step) const;
  Tensor laid_out(const Part& part, const Message& up, const Message& down) const;
  Tensor restored(const Part& part, const Tensor& sum, double uploads, const Message& down) const;

  std::vector<Part> parts_;
  std::string labels_;  // the field that gives each row's class, if any
  bool public_rows_ = false;
  double value_length_;
  double mark_scale_ = 0;
};

/// Adds independent N(0, deviation²) to every value.
void add_noise(Tensors& fields, double deviation, Entropy& entropy);

}  // namespace medley::privacy
