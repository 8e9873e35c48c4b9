#include "data/sources/sides.h"

#include "core/text.h"
#include "data/sources/paths.h"
#include "data/tables/column_names.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {

std::optional<Side> side_in(std::string_view cell, const std::string& column) {
  if (const std::optional<Side> side = side_called(cell)) return side;
  const std::string word = lower_case(cell);
  if (is_listed(word, " holdout hold-out heldout held-out eval ")) return Side::kTest;
  if (word == "validate") return Side::kValidation;
  const std::optional<Side> flagged = side_flagged_by(column);
  if (is_listed(word, " 1 1.0 true t yes y ")) return flagged;
  if (!flagged || !is_listed(word, " 0 0.0 false f no n ")) return std::nullopt;
  return flagged == Side::kTrain ? Side::kTest : Side::kTrain;
}

void set_side(Tags& row, std::string_view cell, const std::string& column) {
  const std::optional<Side> side = side_in(cell, column);
  if (!side) {
    throw InputError(
        R"({}: "{:.40}" in "{}" is no side. data.side takes train, validation and test, or 1 and 0 under a name such )"
        "as is_test",
        row.place.name(), cell, column);
  }
  row.side = *side;
}

}  // namespace medley
