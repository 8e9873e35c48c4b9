// The parts of a run's page. Each has an empty body where it does not apply. To add one, declare it here, write it in a
// file of its own, and give it its place in run_report.cpp.
#pragma once

#include "report/html.h"
#include "report/run/run_files.h"

namespace medley::report {

Verdict run_verdict(const RunFiles& run);

Section learning_section(const RunFiles& run);
Section clients_section(const RunFiles& run);
Section classes_section(const RunFiles& run);
Section measures_section(const RunFiles& run);

Section scenario_section(const RunFiles& run);
Section server_section(const RunFiles& run);
Section privacy_section(const RunFiles& run);

/// It saves its table too.
Section checklist_section(const RunFiles& run, const Performance& performance, bool has_coefficients);

Section training_section(const RunFiles& run);
Section details_section(const RunFiles& run);

}  // namespace medley::report
