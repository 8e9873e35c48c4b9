// audit/audit.json in plain words.
#pragma once

#include <string>
#include <vector>

#include "core/versioned.h"
#include "report/table.h"

namespace medley::report {

struct Finding {
  std::string title;
  std::vector<std::string> sentences;
  std::vector<Table> tables;
};

/// What the observer is assumed to know comes first.
std::vector<Finding> audit_findings(const Json& audit);

/// The same for a terminal.
std::string describe_audit(const Json& audit);

}  // namespace medley::report
