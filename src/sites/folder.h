#pragma once

#include "sites/console.h"
#include "transport/identity/ledger.h"

namespace medley::sites {

/// The folder in which a party keeps its ledger and its log, locked for this process for as long as this exists.
class PartyFolder {
 public:
  /// Makes or opens it. Throws InputError if it holds something else, is another party's, or is in use.
  PartyFolder(const fs::path& path, const Kit& kit, Console& console);

  /// The instance of a folder that has been made, or else nothing.
  static std::string instance_in(const fs::path& path);

  const fs::path& path() const { return path_; }
  Ledger& ledger() { return ledger_; }
  /// A random name that the folder got when it was made.
  const std::string& instance() const { return names_.first; }
  /// Another, which never leaves it.
  const std::string& secret() const { return names_.second; }

 private:
  fs::path path_;
  OutputFile lock_;
  std::pair<std::string, std::string> names_;
  Ledger ledger_;
};

/// Where a server's run folder keeps that.
inline fs::path server_papers(const fs::path& run) { return run / "sites"; }
/// The same, in a folder that it makes if need be. Throws InputError if that holds something else.
fs::path server_papers_in(const fs::path& run);

}  // namespace medley::sites
