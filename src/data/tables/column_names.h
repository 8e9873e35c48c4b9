// What people call columns that have a part to play. These are hints: whatever follows from one is said.
#pragma once

#include <optional>
#include <string>

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

/// The first of `names` that people give to labels, or to clients. Empty if there is none.
std::string usual_label(const Names& names);
std::string usual_client(const Names& names);

/// "id", "record_id", "Unnamed: 0".
bool is_called_id(const std::string& name);
/// "PatientID", "patient_nbr", "MRN", but not "patient_age".
bool is_called_patient(const std::string& name);
/// "timestamp", "visit_date", "row".
bool is_called_order(const std::string& name);
/// "split", "fold", "cv_fold".
bool is_called_split(const std::string& name);
/// The side that a true value stands for in a column such as "is_test".
std::optional<Side> side_flagged_by(const std::string& name);

/// "P01", "patient_7", "sub-03".
bool is_one_patient(const std::string& name);

}  // namespace medley
