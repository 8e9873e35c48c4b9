// Telling a client's training samples from others like them, and the classes that it holds from those that it lacks.
#pragma once

#include <map>
#include <string>

#include "audit/audited_client.h"
#include "audit/roc.h"

namespace medley::audit {

/// By the kind of upload.
using Attacks = std::map<std::string, Scored>;

struct Inferences {
  Attacks membership;
  /// The same attacks on the same samples, against an untrained model and uploads from other data. They score above
  /// chance only if members can be told from outsiders without any leak.
  Attacks control;
  Attacks classes;

  void add(const Inferences& more);
};

/// Empty if the subject has too few samples of any sort.
Inferences infer(const Setup& setup, const AuditedClient& subject);

}  // namespace medley::audit
